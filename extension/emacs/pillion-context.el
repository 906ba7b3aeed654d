;;; pillion-context.el --- The selection and the diagnostics, for agents  -*- lexical-binding: t -*-

;;; Code:

(require 'flymake)
(require 'pillion-sync)

(defvar pillion--status nil "The daemon's last `pillion/status'.")
(defvar pillion--selection nil "The selection as last sent.")
(defvar pillion--replaying nil "Whether Eglot is repeating what its server said of an older text.")

(defvar-local pillion--checked nil "The buffer's modification tick at Flymake's last report.")
(defvar-local pillion--unsent nil "Whether the daemon has yet to get that report.")

(defun pillion--report-selection ()
  "Send the selected window's region or cursor, if it has moved."
  (with-current-buffer (window-buffer)
    (when pillion--doc
      (let* ((bounds (if (use-region-p) (region-bounds) (list (cons (point) (point)))))
             (now (list pillion--doc (pillion--sync) bounds)))
        (unless (equal now pillion--selection)
          (setq pillion--selection now)
          (pillion--notify 'pillion/selection
                           (list :uri (pillion--doc-uri pillion--doc)
                                 :ranges (vconcat (mapcar (lambda (one) (pillion--range (car one) (cdr one)))
                                                          bounds)))))))))

(defun pillion--diagnostic (diagnostic)
  "Flymake's DIAGNOSTIC as LSP's, at the place that it has moved to."
  (let ((overlay (flymake--diag-overlay diagnostic))
        (type (flymake-diagnostic-type diagnostic)))
    (list :range (pillion--range (overlay-start overlay) (overlay-end overlay))
          :message (pillion--unicode (substring-no-properties (flymake-diagnostic-text diagnostic)))
          :severity (pcase (or (get type 'flymake-category) type)
                      ('flymake-note 3) ('flymake-warning 2) (_ 1))
          :source "flymake")))

(defun pillion--report-diagnostics ()
  "Send this buffer's diagnostics, if Flymake has new ones for the present text."
  (when (and pillion--unsent (eql pillion--checked (buffer-chars-modified-tick)))
    (setq pillion--unsent nil)
    ;; With no backend at work, an empty list would claim that the file is clean.
    (when (and flymake-mode (cl-set-difference (flymake-reporting-backends) (flymake-disabled-backends)))
      (pillion--notify 'pillion/diagnostics
                       (list :uri (pillion--doc-uri pillion--doc)
                             :diagnostics (without-restriction
                                            (vconcat (mapcar #'pillion--diagnostic (flymake-diagnostics)))))))))

(defun pillion--note-report (report)
  "Note that a Flymake backend has made REPORT."
  (when (and (listp report) (or (not pillion--replaying) (and report (not pillion--checked))))
    (setq pillion--checked (buffer-chars-modified-tick) pillion--unsent t)))

(defun pillion--as-replay (backend &rest arguments)
  "Call Eglot's Flymake BACKEND with ARGUMENTS.  What it reports at once is old."
  (let ((pillion--replaying t))
    (apply backend arguments)))

(defun pillion--forget-sent ()
  "Have the selection and all diagnostics sent again."
  (setq pillion--selection nil)
  (dolist (buffer pillion--buffers)
    (with-current-buffer buffer
      (when pillion--checked
        (setq pillion--checked (buffer-chars-modified-tick) pillion--unsent t)))))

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
  (let ((found (or (flymake-diagnostics (pos-bol) (pos-eol)) (user-error "No diagnostic on this line"))))
    (pillion--mention (pillion--range (pos-bol) (pos-eol))
                      (pillion--unicode (mapconcat #'flymake-diagnostic-text found "\n")))))

(provide 'pillion-context)
;;; pillion-context.el ends here
