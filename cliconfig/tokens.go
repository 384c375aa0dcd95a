package cliconfig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/hostname"
)

// tokens holds the user's credentials.
type tokens struct {
	given   map[svchost.Hostname]string
	command []string // the helper and its own arguments, if it is installed
	env     []string

	turn     chan struct{} // one helper at a time: it may ask the user
	answered flight.Group[svchost.Hostname, string]
}

func newTokens(p clientPaths, s settings) *tokens {
	t := &tokens{given: merged(s.credentials, nil), env: p.env, turn: make(chan struct{}, 1)}
	t.answered.Keep = flight.KeepSuccesses
	for _, entry := range p.env {
		variable, token, _ := strings.Cut(entry, "=")
		if name, ok := strings.CutPrefix(variable, "TF_TOKEN_"); ok {
			name = strings.NewReplacer("__", "-", "_", ".").Replace(name)
			if host, err := hostname.Parse(svchost.ForDisplay(name)); err == nil {
				t.given[host] = token
			}
		}
	}
	if s.helper != nil {
		if program := findHelper(p.pluginFolders(), s.helper.name); program != "" {
			t.command = append([]string{program}, s.helper.args...)
		}
	}
	return t
}

// findHelper returns the newest terraform-credentials-NAME[_vVERSION], or "".
func findHelper(pluginFolders []string, name string) (program string) {
	var newest *version.Version
	for _, folder := range pluginFolders {
		for _, dir := range []string{folder, filepath.Join(folder, runtime.GOOS+"_"+runtime.GOARCH)} {
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				stem, suffix, versioned := strings.Cut(strings.TrimSuffix(strings.ToLower(entry.Name()), ".exe"), "_v")
				if !versioned {
					suffix = "0"
				}
				suffix, _, _ = strings.Cut(suffix, "_x")
				found, err := version.NewVersion(suffix)
				if stem != "terraform-credentials-"+name || err != nil || newest != nil && !found.GreaterThan(newest) {
					continue
				}
				path := filepath.Join(dir, entry.Name())
				if info, err := os.Stat(path); err == nil && !info.IsDir() {
					program, newest = path, found
				}
			}
		}
	}
	return program
}

// Token returns the client's token for a host, or "": from TF_TOKEN_<host>,
// else a credentials block, else the credentials helper, which is asked once.
func (c *Config) Token(ctx context.Context, host svchost.Hostname) (string, error) {
	t := c.tokens
	if token, ok := t.given[host]; ok || t.command == nil {
		return token, nil
	}
	return t.answered.Do(ctx, host, func() (string, error) {
		select {
		case t.turn <- struct{}{}:
			defer func() { <-t.turn }()
		case <-ctx.Done():
			return "", ctx.Err()
		}
		token, err := t.askHelper(ctx, host)
		if err != nil {
			return "", fmt.Errorf("getting the token for %s from the credentials helper %s: %w", host.ForDisplay(), t.command[0], err)
		}
		return token, nil
	})
}

func (t *tokens) askHelper(ctx context.Context, host svchost.Hostname) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, t.command[0], slices.Concat(t.command[1:], []string{"get", host.String()})...)
	command.Env, command.Stderr, command.WaitDelay = t.env, &stderr, time.Second
	out, err := command.Output()
	if err != nil && (command.ProcessState == nil || !command.ProcessState.Success()) { // a helper may leave an agent holding its streams
		return "", fmt.Errorf("%w %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	var answer struct {
		Token string `json:"token"`
	}
	if json.Unmarshal(out, &answer) != nil {
		// The output is left out: it may be the token itself.
		return "", fmt.Errorf("it must print %s or {}", `{"token":"…"}`)
	}
	return answer.Token, nil
}
