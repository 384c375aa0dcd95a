package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"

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

func TestACondaPackageIsUnpackedOnlyIfItsChecksumFits(t *testing.T) {
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	entry, _ := archive.Create("pkg-thing-1.0-0.tar.zst")
	compressed, _ := zstd.NewWriter(entry)
	files := tar.NewWriter(compressed)
	err := files.AddFS(fstest.MapFS{"bin": {Mode: os.ModeDir | 0o755}, "bin/thing": {Data: []byte("program"), Mode: 0o755}})
	if err := errors.Join(err, files.Close(), compressed.Close(), archive.Close()); err != nil {
		t.Fatal(err)
	}
	channel := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(zipped.Bytes()) }))
	defer channel.Close()

	for sum, want := range map[[sha256.Size]byte]string{sha256.Sum256(nil): "", sha256.Sum256(zipped.Bytes()): "program"} {
		dir := t.TempDir()
		err := unpackConda(t.Context(), tools.Package{URL: channel.URL + "/thing-1.0-0.conda", SHA256: fmt.Sprintf("%x", sum)}, dir)
		if got, _ := os.ReadFile(filepath.Join(dir, "bin", "thing")); string(got) != want || (err == nil) != (want != "") {
			t.Errorf("installed %q, want %q: %v", got, want, err)
		}
	}
}
