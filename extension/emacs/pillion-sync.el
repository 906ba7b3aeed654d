;;; pillion-sync.el --- Keeping buffers and the daemon in step  -*- lexical-binding: t -*-

;;; Commentary:

;; Emacs's change hooks can be inhibited, and do not always come in pairs.  So a
;; change is found by comparing the buffer with a copy of what was last sent.

;;; Code:

(require 'cl-lib)
(require 'pillion-link)
(require 'subr-x)
(require 'url-util)

(defconst pillion--max-file-size (* 20 1024 1024) "The daemon's limit for a file.")

(cl-defstruct (pillion--doc (:constructor pillion--doc-make) (:copier nil))
  file uri copy tick coding (version 0))

(defvar-local pillion--doc nil "What the daemon has of this buffer.")
(put 'pillion--doc 'permanent-local t)

(defvar pillion--buffers nil "The buffers that the daemon has.")
(defvar pillion--folders nil "The folders that the daemon has been told of.")

;;;; Names and places

(defun pillion--uri (file)
  "The URI of FILE."
  (concat "file://" (url-hexify-string (expand-file-name file) url-path-allowed-chars)))

(defun pillion--file (uri)
  "The file that URI names."
  (decode-coding-string (url-unhex-string (string-remove-prefix "file://" uri) t) 'utf-8))

(defun pillion--buffer (uri)
  "The buffer that was opened as URI, or nil."
  (cl-find uri pillion--buffers :test #'equal
           :key (lambda (buffer) (pillion--doc-uri (buffer-local-value 'pillion--doc buffer)))))

(defun pillion--position (at)
  "AT as an LSP position."
  (save-excursion
    (without-restriction
      (goto-char at)
      (list :line (1- (line-number-at-pos)) :character (- (point) (pos-bol))))))

(defun pillion--range (start end)
  "The LSP range from START to END."
  (list :start (pillion--position start) :end (pillion--position end)))

(defun pillion--line-start (line)
  "Where LINE starts, counting from 0."
  (save-excursion
    (without-restriction
      (goto-char (point-min))
      (forward-line line)
      (point))))

(defun pillion--point (position)
  "The place of the LSP POSITION."
  (save-excursion
    (without-restriction
      (goto-char (pillion--line-start (plist-get position :line)))
      (min (+ (point) (plist-get position :character)) (pos-eol)))))

(defun pillion--unicode (text)
  "TEXT without the raw bytes, which JSON cannot hold."
  (replace-regexp-in-string "[^\0-\ud7ff\ue000-\U0010ffff]" "\ufffd" text t t))

(defun pillion--text (start end)
  "The text from START to END."
  (pillion--unicode (buffer-substring-no-properties start end)))

(defun pillion--identifier ()
  "This buffer, as LSP's messages name it."
  (list :textDocument (list :uri (pillion--doc-uri pillion--doc))))

;;;; To the daemon

(defun pillion--shareable-p ()
  "Whether this buffer holds a local text file just as it is on disk."
  (and buffer-file-name
       enable-multibyte-characters
       ;; Remote, compressed and encrypted files have a handler.
       (not (find-file-name-handler buffer-file-name 'insert-file-contents))
       (not (derived-mode-p 'archive-mode 'tar-mode 'image-mode 'hexl-mode))
       (<= (buffer-size) pillion--max-file-size)))

(defun pillion--add-folder ()
  "Make sure that the daemon has a workspace for this buffer."
  (let* ((top (locate-dominating-file buffer-file-name ".git"))
         (folder (expand-file-name (or top (file-name-directory buffer-file-name)))))
    (unless (or (member folder (append (list "/" (expand-file-name "~/")) pillion--folders))
                (not (file-directory-p folder))
                (and (not top) (cl-some (lambda (known) (string-prefix-p known folder)) pillion--folders)))
      (push folder pillion--folders)
      (pillion--notify 'workspace/didChangeWorkspaceFolders
                       `(:event (:added [(:uri ,(pillion--uri folder) :name ,folder)] :removed []))))))

(defun pillion--open ()
  "Give this buffer to the daemon."
  (pillion--add-folder)
  (without-restriction
    (let ((text (buffer-substring-no-properties (point-min) (point-max)))
          (copy (generate-new-buffer " *pillion copy*" t)))
      (with-current-buffer copy (insert text))
      (setq pillion--doc (pillion--doc-make :file buffer-file-name :uri (pillion--uri buffer-file-name)
                                            :copy copy :tick (buffer-chars-modified-tick)))
      (push (current-buffer) pillion--buffers)
      (pillion--notify
       'textDocument/didOpen
       `(:textDocument ( :uri ,(pillion--doc-uri pillion--doc) :version 0 :text ,(pillion--unicode text)
                         :languageId ,(replace-regexp-in-string "\\(-ts\\)?-mode\\'" "" (symbol-name major-mode)))))
      (pillion--report-encoding))))

(defun pillion--encoding-name (coding)
  "The name that other programs have for the coding system CODING."
  (let ((base (coding-system-base (or coding 'undecided))))
    (pcase (coding-system-type base)
      ('undecided "utf-8")
      ('utf-8 "utf-8")
      ('utf-16 (if (eq (coding-system-get base :endian) 'little) "utf-16le" "utf-16be"))
      (_ (string-remove-prefix "japanese-" (symbol-name (or (coding-system-get base :mime-charset) base)))))))

(defun pillion--report-encoding ()
  "Send this buffer's encoding, if that is news."
  (let ((coding (or buffer-file-coding-system 'undecided)))
    (unless (eq coding (pillion--doc-coding pillion--doc))
      (setf (pillion--doc-coding pillion--doc) coding)
      (pillion--notify 'pillion/encoding
                       (list :uri (pillion--doc-uri pillion--doc) :encoding (pillion--encoding-name coding))))))

(defun pillion--close ()
  "Take this buffer from the daemon."
  (when pillion--doc
    (let ((identifier (pillion--identifier)))
      (kill-buffer (pillion--doc-copy pillion--doc))
      (setq pillion--doc nil pillion--buffers (delq (current-buffer) pillion--buffers))
      (pillion--notify 'textDocument/didClose identifier))))

(defun pillion--common-tail (copy most)
  "How many characters, up to MOST, end both this buffer and COPY."
  (let ((ours (point-max)) (theirs (1+ (buffer-size copy))) (same 0))
    (while (< same most)
      (let ((try (/ (+ same most 1) 2)))
        (if (zerop (compare-buffer-substrings nil (- ours try) (- ours same) copy (- theirs try) (- theirs same)))
            (setq same try)
          (setq most (1- try)))))
    same))

(defun pillion--sync ()
  "Send what has changed in this buffer, and return its version."
  (let ((doc pillion--doc) (case-fold-search nil))
    (unless (eql (pillion--doc-tick doc) (buffer-chars-modified-tick))
      (setf (pillion--doc-tick doc) (buffer-chars-modified-tick))
      (without-restriction
        (let* ((copy (pillion--doc-copy doc))
               (start (abs (compare-buffer-substrings nil nil nil copy nil nil))))
          (unless (zerop start)
            (let* ((tail (pillion--common-tail copy (- (min (buffer-size) (buffer-size copy)) (1- start))))
                   (text (buffer-substring-no-properties start (- (point-max) tail)))
                   (range (with-current-buffer copy
                            (prog1 (pillion--range start (- (point-max) tail))
                              (delete-region start (- (point-max) tail))
                              (goto-char start)
                              (insert text)))))
              (pillion--notify
               'textDocument/didChange
               `( :textDocument (:uri ,(pillion--doc-uri doc) :version ,(cl-incf (pillion--doc-version doc)))
                  :contentChanges [(:range ,range :text ,(pillion--unicode text))])))))))
    (pillion--report-encoding)
    (pillion--doc-version doc)))

(defun pillion--before-save ()
  "Let the daemon read the text that the save is about to replace."
  (when pillion--doc
    (pillion--sync)
    (ignore-error jsonrpc-error
      (jsonrpc-request pillion--link 'textDocument/willSaveWaitUntil `(:reason 1 ,@(pillion--identifier))
                       :timeout 1))))

(defun pillion--after-save ()
  "Tell the daemon of a save."
  (when pillion--doc
    (pillion--sync)
    (pillion--notify 'textDocument/didSave (pillion--identifier))))

;;;; From the daemon

(defun pillion--apply-edit (params)
  "Make the edit in PARAMS, if it is meant for the text as it is now."
  (let* ((changes (plist-get (plist-get params :edit) :documentChanges))
         (change (and (length= changes 1) (aref changes 0)))
         (target (plist-get change :textDocument))
         (buffer (pillion--buffer (plist-get target :uri))))
    (if (and buffer (eql (plist-get target :version) (with-current-buffer buffer (pillion--sync))))
        (with-current-buffer buffer
          (pillion--replace (plist-get change :edits))
          (pillion--sync)
          '(:applied t))
      '(:applied :json-false :failureReason "the buffer is not at that version"))))

(defun pillion--replace (edits)
  "Make EDITS, which run from the top, as one undo step."
  ;; With no true name, Emacs does not ask whether to edit a file that has changed on disk.
  (let ((buffer-file-truename nil) (inhibit-read-only t) (deactivate-mark nil))
    (undo-boundary)
    (without-restriction
      (atomic-change-group
        (dolist (edit (reverse (append edits nil)))
          (let ((range (plist-get edit :range)))
            (replace-region-contents (pillion--point (plist-get range :start))
                                     (pillion--point (plist-get range :end))
                                     (lambda () (plist-get edit :newText))
                                     0.1)))))
    (undo-boundary)))

(defun pillion--merged (params)
  "Note that the buffer in PARAMS has everything that is in its file."
  (when-let* ((buffer (pillion--buffer (plist-get params :uri))))
    (with-current-buffer buffer
      (set-visited-file-modtime)
      (if (and (eq (plist-get params :clean) t) (eql (plist-get params :version) (pillion--sync)))
          (set-buffer-modified-p nil)
        (unless (file-locked-p buffer-file-name)
          (lock-buffer))))))

(defun pillion--save (params)
  "Save the buffer in PARAMS, unless Emacs would have to ask first."
  (let ((buffer (pillion--buffer (plist-get params :uri))))
    (if (and buffer (verify-visited-file-modtime buffer) (file-writable-p (buffer-file-name buffer)))
        (with-current-buffer buffer
          (save-buffer)
          (if (buffer-modified-p) :json-false t))
      :json-false)))

(defun pillion--show-document (params)
  "Show the place in PARAMS."
  (let* ((buffer (find-file-noselect (pillion--file (plist-get params :uri)) t))
         (range (plist-get params :selection))
         (window (display-buffer buffer)))
    (when (and window range)
      (with-selected-window window
        (push-mark (pillion--point (plist-get range :end)) t t)
        (goto-char (pillion--point (plist-get range :start)))))
    (when (and window (eq (plist-get params :takeFocus) t) (not (active-minibuffer-window)))
      (select-window window))
    (list :success (if window t :json-false))))

(provide 'pillion-sync)
;;; pillion-sync.el ends here
