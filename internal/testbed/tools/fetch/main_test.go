package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed/tools"
)

func TestMakersReleaseIsInstalledOnlyIfItsChecksumFits(t *testing.T) {
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	entry, _ := archive.Create("thing-1.0/thing")
	_, _ = entry.Write([]byte("program"))
	_ = archive.Close()
	files := map[string][]byte{"/thing_1.0.zip": zipped.Bytes(), "/thing_1.0": []byte("program")}
	makers := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, content := range files {
			switch r.URL.Path {
			case name:
				_, _ = w.Write(content)
			case "/good":
				_, _ = fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(content), name[1:])
			case "/bad":
				_, _ = fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(nil), name[1:])
			}
		}
	}))
	defer makers.Close()

	for _, release := range []string{"/thing_{v}.zip", "/thing_{v}"} {
		checkout := t.TempDir()
		tool := tools.Tool{Name: "thing", Program: "bin/thing", Version: "1.0", Release: makers.URL + release, Checksums: makers.URL + "/bad"}
		if err := install(t.Context(), tool, checkout, fromMakers); err == nil || !strings.Contains(err.Error(), "Checksums did not match") {
			t.Errorf("%s with a wrong checksum: %v", release, err)
		}
		if path, err := tool.Path(checkout); err == nil {
			t.Errorf("%s was installed all the same", path)
		}
		tool.Checksums = makers.URL + "/good"
		if err := install(t.Context(), tool, checkout, fromMakers); err != nil {
			t.Fatal(err)
		}
		path, _ := tool.Path(checkout)
		if got, err := os.ReadFile(path); string(got) != "program" {
			t.Errorf("%s installed %q, %v", release, got, err)
		}
	}
}
