package compat

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/tfcache/tfcache/internal/testbed"
)

var metricType = regexp.MustCompile(`(?m)^# TYPE (tfcache_\w+ \w+)$`)

func (e *examination) examineServer() {
	server := e.Serve("--log-format", "json", "--token-file", e.Write("tokens", "secret\n"))
	client := &http.Client{Transport: e.Registry.Transport()}
	ask := func(method, route, path, body string) string {
		request, err := http.NewRequest(method, server.URL+path, strings.NewReader(body))
		testbed.Must(e.t, err)
		request.Header.Set("Authorization", "Bearer secret")
		response, err := client.Do(request)
		testbed.Must(e.t, err)
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		testbed.Must(e.t, err)
		kind, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
		e.note("route %s %s %d %q", method, route, response.StatusCode, kind)
		if kind == "application/json" && method != http.MethodHead {
			e.noteJSON(method+" "+route, string(reply))
		}
		return string(reply)
	}

	const (
		provider = "/registry.opentofu.org/acme/gadget/"
		module   = "/registry.opentofu.org/acme/pet/null/"
		files    = "/v1/files/providers" + provider + "1.0.0/linux_amd64/default/"
	)
	for _, path := range []string{
		"/", "/status.js", "/status.css", "/healthz", "/readyz", "/no/such/route",
		"/v1/mirror" + provider + "index.json", "/v1/mirror" + provider + "1.0.0.json",
		"/v1/providers" + provider + "versions", "/v1/providers" + provider + "1.0.0/download/linux/amd64",
		files + "terraform-provider-gadget_1.0.0_linux_amd64.zip", files + "SHA256SUMS", files + "SHA256SUMS.sig",
		"/v1/modules" + module + "versions", "/v1/modules" + module + "1.0.0/download", "/v1/files/modules" + module + "1.0.0/module.tar.gz",
		"/api/v1/packages", "/api/v1/status?server=https://server.example.test", "/metrics",
	} {
		ask(http.MethodHead, path, path, "")
		for _, metric := range metricType.FindAllStringSubmatch(ask(http.MethodGet, path, path, ""), -1) {
			e.note("metric %s", metric[1])
		}
	}

	var job struct{ ID, State string }
	posted := ask(http.MethodPost, "/api/v1/warm", "/api/v1/warm", `{"platforms": ["linux_amd64"], "providers": [
		{"address": "registry.opentofu.org/acme/gadget", "version": "1.9.0"},
		{"address": "registry.opentofu.org/acme/absent", "hashes": ["h1:absent"]}]}`)
	testbed.Must(e.t, json.Unmarshal([]byte(posted), &job))
	server.Until("the job has ended", func() bool {
		testbed.Must(e.t, json.Unmarshal([]byte(ask(http.MethodGet, "/api/v1/warm/ID", "/api/v1/warm/"+job.ID, "")), &job))
		return job.State != "running"
	})
	for line := range strings.Lines(server.Stop().Stderr) {
		if strings.Contains(line, `"msg":"request"`) {
			e.noteJSON("access log", line)
		}
	}
}
