;;; pillion-review.el --- Commands that move among hunks and answer them  -*- lexical-binding: t -*-

;;; Commentary:

;; The commands that answer a hunk, move between hunks, edit a hunk's new lines,
;; and show a whole review as a diff.

;;; Code:

(require 'pillion-hunks)

(defun pillion--hunk-here ()
  "Return the hunk on this line, or nil."
  (cl-flet ((covers-point-p (overlay) (and (<= (overlay-start overlay) (point)) (< (point) (overlay-end overlay))))
            (starts-on-line-p (overlay) (<= (pos-bol) (overlay-start overlay) (pos-eol)))
            (ends-on-line-p (overlay) (<= (pos-bol) (overlay-end overlay) (pos-eol))))
    (let ((overlays (pillion--overlays)))
      (when-let* ((found (or (seq-find #'covers-point-p overlays)
                             (seq-find #'starts-on-line-p overlays)
                             ;; The cursor cannot go on added lines, so the line after them counts.
                             (seq-find #'ends-on-line-p overlays))))
        (overlay-get found 'pillion-hunk)))))

(defun pillion--hunk ()
  "Return the hunk on this line, or signal an error if there is none."
  (or (pillion--hunk-here)
      (user-error "%s" (substitute-command-keys "No hunk here.  \\[pillion-next] goes to the next"))))

(defun pillion--hunk-params (hunk)
  "Return the params that identify HUNK in a request."
  (list :review (plist-get hunk :review) :hunk (plist-get hunk :index)))

;;;; Answering

(defun pillion--answer (hunk choice &optional reason)
  "Answer HUNK with CHOICE, for REASON."
  (pillion--sync)
  (pillion--ask 'pillion/answer
                `(,@(pillion--hunk-params hunk) :choice ,choice :seen ,(plist-get hunk :state) :reason ,reason)))

(defun pillion--answer-all (choice &optional reason)
  "Answer the review at point, or else those of this file, with CHOICE, for REASON."
  (let* ((hunks (if-let* ((here (pillion--hunk-here)))
                    (list here)
                  (mapcar (lambda (overlay) (overlay-get overlay 'pillion-hunk)) (pillion--overlays))))
         ;; One key must not replace the user's own lines unseen.
         (answerable (seq-remove (lambda (hunk) (equal (plist-get hunk :kind) "conflict")) hunks)))
    (unless answerable
      (user-error (if hunks "Conflicts are answered one by one" "No hunks in this file")))
    (pillion--sync)
    (dolist (review (delete-dups (mapcar (lambda (hunk) (plist-get hunk :review)) answerable)))
      (pillion--ask 'pillion/answer (list :review review :choice choice :reason reason)))))

(defun pillion-accept ()
  "Accept the hunk on this line."
  (interactive)
  (pillion--answer (pillion--hunk) "accept"))

(defun pillion-reject ()
  "Reject the hunk on this line."
  (interactive)
  (pillion--answer (pillion--hunk) "reject"))

(defun pillion-reject-with-reason ()
  "Reject the hunk on this line, and say why."
  (interactive)
  (pillion--answer (pillion--hunk) "reject" (read-string "Reject because: ")))

(defun pillion-keep-both ()
  "Keep both sides of the conflict on this line, yours first."
  (interactive)
  (pillion--answer (pillion--hunk) "both"))

(defun pillion-accept-all ()
  "Accept what is left of the review at point, or else of this file."
  (interactive)
  (pillion--answer-all "accept"))

(defun pillion-reject-all (&optional reason)
  "Reject what is left of the review at point, or else of this file.
With a prefix argument, ask for a REASON."
  (interactive (list (and current-prefix-arg (read-string "Reject because: "))))
  (pillion--answer-all "reject" reason))

;;;; Moving

(defun pillion--goto-hunk (order beyond)
  "Go to the first open hunk, in ORDER, that starts BEYOND this line.
ORDER arranges a list of positions, and BEYOND compares two.  The search
wraps around, and goes to the next file if this one has no open hunk."
  (let ((starts (funcall order (cl-loop for overlay in (pillion--overlays)
                                        when (pillion--open-p (overlay-get overlay 'pillion-hunk))
                                        collect (overlay-start overlay)))))
    (if (not starts)
        (pillion-next-file)
      (let ((to (or (seq-find (lambda (start) (funcall beyond start (pos-bol))) starts) (car starts))))
        (unless (<= (point-min) to (point-max))
          (widen))
        (goto-char to)))))

(defun pillion-next ()
  "Go to the next open hunk: in this file while it has any."
  (interactive)
  (pillion--goto-hunk #'identity #'>))

(defun pillion-previous ()
  "Go to the previous open hunk: in this file while it has any."
  (interactive)
  (pillion--goto-hunk #'reverse #'<))

(defun pillion-next-file ()
  "Go to the first open hunk of the next file that has one."
  (interactive)
  (let* ((here (if pillion--doc (pillion--doc-uri pillion--doc) ""))
         (files (sort (seq-filter (lambda (file) (seq-some #'pillion--open-p (cdr file))) pillion--hunks)
                      (lambda (a b) (string< (car a) (car b)))))
         (next (or (seq-find (lambda (file) (string< here (car file))) files)
                   (car files)
                   (user-error "No open hunks"))))
    (find-file (pillion--file (car next)))
    (goto-char (pillion--line-start (plist-get (seq-find #'pillion--open-p (cdr next)) :start)))))

;;;; Reading and changing a hunk in full

(defvar-local pillion--edited-hunk nil "The hunk whose new lines this buffer holds.")

(define-minor-mode pillion-edit-mode
  "Change a hunk's new lines before accepting it."
  :interactive nil
  :keymap (define-keymap "C-c C-c" #'pillion-edit-finish "C-c C-k" #'pillion-edit-cancel)
  (setq header-line-format
        (and pillion-edit-mode
             (substitute-command-keys "New lines.  Finish: \\[pillion-edit-finish]  Cancel: \\[pillion-edit-cancel]"))))

(defun pillion-edit ()
  "Change the new lines of the hunk on this line, in a window of their own."
  (interactive)
  (let ((hunk (pillion--hunk))
        (mode major-mode))
    (unless (eq (plist-get hunk :editable) t)
      (user-error "Only a proposed hunk can be changed.  Edit the buffer itself"))
    (pillion--ask 'pillion/text (pillion--hunk-params hunk)
                  (lambda (texts)
                    (pop-to-buffer (generate-new-buffer "*pillion hunk*"))
                    (save-excursion (insert (plist-get texts :new)))
                    (funcall mode)
                    (setq pillion--edited-hunk hunk)
                    (pillion-edit-mode)))))

(defun pillion-edit-finish ()
  "Make this text the hunk's new lines.  The hunk stays open."
  (interactive nil pillion-edit-mode)
  (let ((buffer (current-buffer)))
    (pillion--ask 'pillion/edit
                  `(,@(pillion--hunk-params pillion--edited-hunk)
                    :text ,(without-restriction (pillion--text 1 (point-max))))
                  (lambda (_) (quit-windows-on buffer t)))))

(defun pillion-edit-cancel ()
  "Leave the hunk as it was."
  (interactive nil pillion-edit-mode)
  (quit-window t))

(defun pillion-diff ()
  "Show the whole of the review on this line as a diff."
  (interactive)
  (pillion--ask 'pillion/text (list :review (plist-get (pillion--hunk) :review))
                (lambda (texts)
                  (let ((sides (mapcar (lambda (side)
                                         (with-current-buffer (get-buffer-create (format " *pillion%s*" side) t)
                                           (erase-buffer)
                                           (insert (plist-get texts side))
                                           (current-buffer)))
                                       '(:old :new))))
                    (diff (car sides) (cadr sides) "-u" t)))))

(provide 'pillion-review)
;;; pillion-review.el ends here
