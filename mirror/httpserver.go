package mirror

import (
	"net/http"
	"time"

	"go.uber.org/zap"
)

// newHTTPServer returns a server that no slow or greedy caller can hold.
//
// It speaks HTTP/1.1 alone. Its work is large files, for which HTTP/2 costs
// several times the processor and puts a client's parallel ranges on one connection.
func newHTTPServer(log *zap.Logger, handler http.Handler) *http.Server {
	// These lines are mostly the broken handshakes of port probes.
	errorLog, _ := zap.NewStdLogAt(log, zap.DebugLevel)
	server := &http.Server{
		Handler:           handler,
		ConnContext:       withBatching,
		ErrorLog:          errorLog,
		Protocols:         &http.Protocols{},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      stallTimeout, // an exchange renews it as its reply goes out
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	server.Protocols.SetHTTP1(true)
	return server
}
