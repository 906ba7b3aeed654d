;;; pillion-context.el --- The selection and the diagnostics, for agents  -*- lexical-binding: t -*-

;;; Commentary:

;; Reports the selection and Flymake's diagnostics to the daemon, and defines the
;; commands that mention a region or a diagnostic to an agent.

;;; Code:

(require 'flymake)
(require 'pillion-sync)

(defvar pillion--status nil "The daemon's last `pillion/status'.")
(defvar pillion--selection nil "The selection as last sent.")
(defvar pillion--replaying nil "Whether Eglot is repeating what its server said of an older text.")

(defvar-local pillion--checked-tick nil "The buffer's modification tick at Flymake's last report.")
(defvar-local pillion--diagnostics-unsent nil "Whether the daemon has yet to get that report.")

(defun pillion--report-selection ()
  "Send the selected window's region or cursor, if it has moved."
  (with-current-buffer (window-buffer)
    (when pillion--doc
      (let* ((bounds (if (use-region-p) (region-bounds) (list (cons (point) (point)))))
             (selection (list pillion--doc (pillion--sync) bounds)))
        (unless (equal selection pillion--selection)
          (setq pillion--selection selection)
          (let ((ranges (mapcar (lambda (span) (pillion--range (car span) (cdr span))) bounds)))
            (pillion--notify 'pillion/selection
                             (list :uri (pillion--doc-uri pillion--doc) :ranges (vconcat ranges)))))))))

(defun pillion--diagnostic (diagnostic)
  "Convert Flymake's DIAGNOSTIC to LSP's form, at its current position."
  (let ((overlay (flymake--diag-overlay diagnostic))
        (type (flymake-diagnostic-type diagnostic)))
    (list :range (pillion--range (overlay-start overlay) (overlay-end overlay))
          :message (pillion--unicode (substring-no-properties (flymake-diagnostic-text diagnostic)))
          :severity (pcase (or (get type 'flymake-category) type)
                      ('flymake-note 3) ('flymake-warning 2) (_ 1))
          :source "flymake")))

(defun pillion--report-diagnostics ()
  "Send this buffer's diagnostics, if Flymake has new ones for the present text."
  (when (and pillion--diagnostics-unsent (eql pillion--checked-tick (buffer-chars-modified-tick)))
    (setq pillion--diagnostics-unsent nil)
    ;; With no backend running, an empty list would claim that the file is clean.
    (when (and flymake-mode (cl-set-difference (flymake-reporting-backends) (flymake-disabled-backends)))
      (pillion--notify 'pillion/diagnostics
                       (list :uri (pillion--doc-uri pillion--doc)
                             :diagnostics (without-restriction
                                            (vconcat (mapcar #'pillion--diagnostic (flymake-diagnostics)))))))))

(defun pillion--mark-diagnostics-unsent ()
  "Record that this buffer's diagnostics are current, and must be sent."
  (setq pillion--checked-tick (buffer-chars-modified-tick))
  (setq pillion--diagnostics-unsent t))

(defun pillion--record-flymake-report (report)
  "Record that a Flymake backend has made REPORT.
A report that Eglot replays counts only if it is the first and is not empty."
  (when (and (listp report) (or (not pillion--replaying) (and report (not pillion--checked-tick))))
    (pillion--mark-diagnostics-unsent)))

(defun pillion--as-replay (backend &rest arguments)
  "Call Eglot's Flymake BACKEND with ARGUMENTS.
What it reports during the call is about an older text, so it is a replay."
  (let ((pillion--replaying t))
    (apply backend arguments)))

(defun pillion--forget-sent ()
  "Have the selection and all diagnostics sent again."
  (setq pillion--selection nil)
  (dolist (buffer pillion--buffers)
    (with-current-buffer buffer
      (when pillion--checked-tick
        (pillion--mark-diagnostics-unsent)))))

(defun pillion--mention (range note)
  "Mention RANGE of this buffer, or all of it, to an agent, with NOTE."
  (unless pillion--doc
    (user-error "Pillion does not have this buffer"))
  (let* ((agents (delete-dups (append (plist-get pillion--status :agents) nil)))
         (agent (and (cdr agents) (completing-read "Send to: " agents nil t))))
    (pillion--sync)
    (pillion--ask 'pillion/send (list :uri (pillion--doc-uri pillion--doc) :range range :agent agent :note note)
                  (lambda (result) (pillion--say (format "sent to %s" (plist-get result :agent)))))))

(defun pillion-send ()
  "Put the region, or else the file, in an agent's prompt."
  (interactive)
  (pillion--mention (and (use-region-p) (pillion--range (region-beginning) (region-end))) nil))

(defun pillion-send-diagnostic ()
  "Put this line and its diagnostics in an agent's prompt."
  (interactive)
  (let ((diagnostics (flymake-diagnostics (pos-bol) (pos-eol))))
    (unless diagnostics
      (user-error "No diagnostic on this line"))
    (pillion--mention (pillion--range (pos-bol) (pos-eol))
                      (pillion--unicode (mapconcat #'flymake-diagnostic-text diagnostics "\n")))))

(provide 'pillion-context)
;;; pillion-context.el ends here
