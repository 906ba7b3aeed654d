;;; pillion-link.el --- The connection to `pillion lsp'  -*- lexical-binding: t -*-

;;; Commentary:

;; Starts `pillion lsp', and sends requests and notifications to it over JSON-RPC.
;; Eglot runs one server for each buffer, so Pillion has a connection of its own.

;;; Code:

(require 'jsonrpc)

(defgroup pillion nil
  "Share context with coding agents, and review their changes."
  :group 'tools)

(defcustom pillion-command "pillion"
  "The `pillion' program."
  :type 'string)

(defvar pillion--link nil "The connection, from the moment that it is started.")
(defvar pillion--ready nil "Whether the daemon has answered `initialize'.")

(defun pillion--say (text)
  "Show TEXT, unless that would hide a question."
  (let ((inhibit-message (or inhibit-message cursor-in-echo-area)))
    (message "Pillion: %s" text)))

(defun pillion--connect (on-request on-notification on-ready on-end)
  "Start `pillion lsp', without waiting for it.
ON-REQUEST and ON-NOTIFICATION get a method and its params.
ON-READY is called once the daemon has answered, and ON-END once the
connection has ended.  Neither takes an argument."
  (unless (executable-find pillion-command)
    (user-error "Cannot find %s.  Run `pillion setup emacs' again" pillion-command))
  (setq pillion--link
        (apply
         #'make-instance 'jsonrpc-process-connection
         :name "pillion"
         :process (lambda ()
                    (make-process :name "pillion" :command (list pillion-command "lsp")
                                  :connection-type 'pipe :coding 'utf-8-emacs-unix :noquery t
                                  :stderr (get-buffer-create "*pillion stderr*")))
         :request-dispatcher (lambda (_ method params) (funcall on-request method params))
         :notification-dispatcher (lambda (_ method params) (funcall on-notification method params))
         :on-shutdown (lambda (link)
                        (when (eq link pillion--link)
                          (setq pillion--link nil)
                          (setq pillion--ready nil)
                          (funcall on-end)))
         ;; A log of events would hold a second copy of every file.
         (if (slot-exists-p 'jsonrpc-connection '-events-buffer-config)
             '(:events-buffer-config (:size 0))
           '(:events-buffer-scrollback-size 0))))
  (jsonrpc-async-request
   pillion--link 'initialize
   `( :processId ,(emacs-pid) :rootUri nil :workspaceFolders []
      :clientInfo (:name "Emacs" :version ,emacs-version)
      :initializationOptions (:pillionPlugin 1)
      :capabilities ( :general (:positionEncodings ["utf-32"])
                      :window (:showDocument (:support t))
                      :workspace (:applyEdit t :workspaceFolders t :workspaceEdit (:documentChanges t))
                      :textDocument (:synchronization (:didSave t :willSaveWaitUntil t))))
   :timeout nil
   :success-fn (lambda (_)
                 (setq pillion--ready t)
                 (pillion--notify 'initialized (make-hash-table))
                 (funcall on-ready))
   :error-fn (lambda (failure)
               (run-at-time 0 nil (lambda ()
                                    (pillion--disconnect)
                                    (pillion--say (plist-get failure :message)))))))

(defun pillion--disconnect ()
  "End the connection, if there is one."
  (when pillion--link
    (let ((inhibit-message t))
      (jsonrpc-shutdown pillion--link t))))

(defun pillion--notify (method params)
  "Send the notification METHOD with PARAMS."
  (when (and pillion--ready (jsonrpc-running-p pillion--link))
    (jsonrpc-notify pillion--link method params)))

(defun pillion--ask (method params &optional on-answer)
  "Send the request METHOD with PARAMS.  ON-ANSWER gets the result later."
  (unless pillion--ready
    (user-error "Pillion is not connected.  Run `pillion doctor' to see why"))
  (jsonrpc-async-request pillion--link method params
                         :timeout nil
                         :success-fn (or on-answer #'ignore)
                         :error-fn (lambda (failure) (pillion--say (plist-get failure :message)))))

(provide 'pillion-link)
;;; pillion-link.el ends here
