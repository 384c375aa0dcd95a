// Package githost serves real git repositories over HTTP, and counts clones. It
// is a handler: give it a hostname on the stand-in, or a loopback server.
package githost

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// Name is the hostname that it usually gets.
const Name = "git.example.test"

// Host is a folder of repositories, each served at "/<name>.git".
type Host struct {
	dir             string
	backend         *cgi.Handler
	clones, lookUps atomic.Int64
}

// New serves the repositories that will be made in dir.
func New(dir string) (*Host, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	env := []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1"}
	return &Host{dir: dir, backend: &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: env, Stderr: io.Discard}}, nil
}

// Dir is a repository's work tree.
func (h *Host) Dir(repo string) string { return filepath.Join(h.dir, repo+".git") }

// Git runs git in a repository, and returns what it printed.
func (h *Host) Git(repo string, args ...string) (string, error) {
	command := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.test"}, args...)...)
	command.Dir = h.Dir(repo)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// Commit writes files into a repository, which it makes if need be with the
// branch "main", then commits and tags them and returns the commit. A text of
// "-> target" makes a link, and one that starts with "#!" a program.
func (h *Host) Commit(repo string, files map[string]string, tags ...string) (string, error) {
	if err := os.MkdirAll(h.Dir(repo), 0o755); err != nil {
		return "", err
	}
	steps := [][]string{{"init", "--quiet", "--initial-branch=main"}}
	for name, text := range files {
		if err := write(filepath.Join(h.Dir(repo), name), text); err != nil {
			return "", err
		}
	}
	// Removals are left out, so that an entry staged with no file, a submodule's, stays.
	steps = append(steps, []string{"add", "--ignore-removal", "."}, []string{"commit", "--quiet", "--allow-empty", "--message=change"})
	for _, tag := range tags {
		steps = append(steps, []string{"tag", "--force", "--message=" + tag, tag})
	}
	for _, step := range steps {
		if _, err := h.Git(repo, step...); err != nil {
			return "", err
		}
	}
	return h.Git(repo, "rev-parse", "HEAD")
}

func write(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if target, ok := strings.CutPrefix(text, "-> "); ok {
		return os.Symlink(target, path)
	}
	if strings.HasPrefix(text, "#!") {
		return os.WriteFile(path, []byte(text), 0o755)
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

// Clones counts the requests for objects since the last reset.
func (h *Host) Clones() int { return int(h.clones.Load()) }

// LookUps counts the conversations since the last reset: each clone and each
// "ls-remote" is one.
func (h *Host) LookUps() int { return int(h.lookUps.Load()) }

// Reset forgets the traffic so far.
func (h *Host) Reset() {
	h.clones.Store(0)
	h.lookUps.Store(0)
}

func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var body io.Reader = r.Body
	var err error
	if r.Header.Get("Content-Encoding") == "gzip" {
		r.Header.Del("Content-Encoding")
		body, err = gzip.NewReader(body)
	}
	var asked []byte
	if err == nil {
		asked, err = io.ReadAll(body)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if strings.HasSuffix(r.URL.Path, "/info/refs") {
		h.lookUps.Add(1)
	}
	if bytes.Contains(asked, []byte("0009done")) {
		h.clones.Add(1)
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(asked)), int64(len(asked)), nil
	h.backend.ServeHTTP(w, r)
}
