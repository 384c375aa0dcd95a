package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// statusError turns a reply with an unwanted status into an error.
func statusError(reply *http.Response, spec documentSpec) error {
	host, status := reply.Request.URL.Host, reply.StatusCode
	reason := hostReason(reply)
	blocked := reply.Header.Get("X-Amzn-Waf-Reason")
	switch {
	case reply.Header.Get(route.UnservedHeader) == "unserved":
		return &unservedError{server: host}
	case status == http.StatusNotFound && reply.Header.Get(route.UnsignedHeader) != "":
		return &unsignedError{server: host, digest: reply.Header.Get(route.UnsignedHeader)}
	case status == http.StatusNotFound && reply.Header.Get(route.RestrictedHeader) != "":
		return &restrictedError{server: host}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return &DeniedError{Host: host, Status: status, Reason: reason, HadToken: reply.Request.Header.Get("Authorization") != ""}
	case blocked != "":
		// registry.terraform.io answers 404 on every path to the regions that it blocks.
		return &OutageError{Host: host, Status: status, Cause: permanent{fmt.Errorf("its firewall blocks this network (reason %q)", blocked)}}
	case status == http.StatusNotFound && spec.notFound != nil:
		return spec.notFound
	}
	cause := "asked for " + spec.what
	if reason != "" {
		cause += ", it said: " + reason
	}
	return &OutageError{Host: host, Status: status, retryAfter: retryAfter(reply.Header.Get("Retry-After")), Cause: errors.New(cause)}
}

// hostReason reads the registry protocol's {"errors": […]}, made fit for a
// terminal and cleared of any credential that it echoes.
func hostReason(reply *http.Response) string {
	var body struct {
		Errors []string `json:"errors"`
	}
	raw, _ := io.ReadAll(io.LimitReader(reply.Body, 8<<10))
	if json.Unmarshal(raw, &body) != nil {
		return ""
	}
	_, credential, _ := strings.Cut(reply.Request.Header.Get("Authorization"), " ")
	return printable(strings.Join(body.Errors, "; "), credential, reply.Request.URL.RawQuery)
}

// printable makes another program's text one short line without the secrets.
func printable(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	runes := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
	if len(runes) > 500 {
		return string(runes[:500]) + "…"
	}
	return string(runes)
}

// retryAfter reads either form of the header.
func retryAfter(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if when, err := http.ParseTime(text); err == nil {
		return max(time.Until(when), 0)
	}
	return 0
}
