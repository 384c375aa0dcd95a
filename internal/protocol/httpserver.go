package protocol

import (
	"log"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"
)

// NewHTTPServer returns a server that no slow or greedy caller can hold.
//
// It speaks HTTP/1.1 alone. Its work is large files, for which HTTP/2 costs
// several times the processor and puts a client's parallel ranges on one connection.
func NewHTTPServer(logger *zap.Logger, handler http.Handler) *http.Server {
	server := &http.Server{
		Handler:           handler,
		ErrorLog:          log.New(serverLog{logger}, "", 0),
		Protocols:         &http.Protocols{},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      stallTimeout, // a Response renews it as its reply goes out
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	server.Protocols.SetHTTP1(true)
	return server
}

// serverLog takes the lines of net/http itself.
type serverLog struct{ *zap.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	level, text := zap.ErrorLevel, strings.TrimSpace(string(line))
	if strings.Contains(text, "TLS handshake error") { // each port probe causes one
		level = zap.DebugLevel
	}
	l.Log(level, text)
	return len(line), nil
}
