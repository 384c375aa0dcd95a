// This makes the test a program that imports tfcache and keeps Go's own default.
//go:debug tlsmlkem=1

package outbound_test

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/outbound"
	"github.com/tfcache/tfcache/internal/ready"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

func TestAProgramThatImportsTfcacheGetsPastAFirewallThatDropsPostQuantumHellos(t *testing.T) {
	var reached sync.Map
	address, caFile := testbed.BehindFirewall(t, func(w http.ResponseWriter, r *http.Request) {
		reached.Store(r.URL.Path, nil)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"id":"1"}`)
	})
	t.Setenv("SSL_CERT_FILE", caFile)
	server, err := url.Parse(address)
	testbed.Must(t, err)
	if response, err := http.Get(address); err == nil {
		response.Body.Close()
		t.Fatal("the firewall let Go's default hello through")
	}

	// Only the connection matters here, not what each caller makes of the reply.
	for path, connect := range map[string]func(context.Context) error{
		"/.well-known/terraform.json": func(ctx context.Context) error {
			host := svchost.Hostname(strings.TrimPrefix(address, "https://"))
			_, err := registry.NewClient(registry.Options{}).Origin(registry.OriginOptions{}).Discover(ctx, host)
			return err
		},
		"/bucket/": func(ctx context.Context) error {
			_, err := storage.OpenS3(ctx, storage.S3Options{URL: "s3://bucket", Endpoint: address, Region: "r", AccessKey: "a", SecretKey: "s"})
			return err
		},
		"/api/v1/warm": func(ctx context.Context) error {
			_, err := serverapi.Client{Server: server}.Start(ctx, serverapi.JobRequest{})
			return err
		},
		"/readyz": func(ctx context.Context) error { return ready.Server(ctx, server) },
	} {
		err := connect(t.Context())
		if _, ok := reached.Load(path); !ok {
			t.Errorf("%s was not reached: %v", path, err)
		}
	}
}

func TestGODEBUGTurnsThePostQuantumExchangeOn(t *testing.T) {
	t.Setenv("GODEBUG", "http2client=0,tlsmlkem=1")
	if curves := outbound.TLSConfig().CurvePreferences; curves != nil {
		t.Errorf("the hello is held to %v", curves)
	}
}
