//go:build unix

package modules_test

import (
	"bufio"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
)

const password = "s3cret"

// needLogin makes the git host ask for the name "me" and the password.
func (w *world) needLogin() {
	w.Registry.Use(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if name, given, _ := r.BasicAuth(); r.Host == githost.Name && (name != "me" || given != password) {
			out.Header().Set("WWW-Authenticate", "Basic")
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(out, r)
	})
}

// atTerminal runs a program in a unit that has installed nothing, and answers
// each of git's prompts. It returns the prompts in order, as "U" for a name and
// "P" for a password, and the exit code.
func (w *world) atTerminal(unit, typed, program string, args ...string) (prompts string, exit int) {
	w.t.Helper()
	testbed.Must(w.t, os.RemoveAll(w.Path(unit+"/.terraform")))
	command := w.In(unit).Command(program, args...)
	terminal, err := pty.Start(command)
	testbed.Must(w.t, err)
	defer terminal.Close()
	var screen string
	for text := bufio.NewReader(terminal); ; {
		// Reading ends with an error when the program does.
		part, err := text.ReadString(' ')
		if screen += part; err != nil {
			break
		}
		switch {
		case strings.HasSuffix(screen, "Username for 'https://"+githost.Name+"': "):
			prompts += "U"
			_, _ = terminal.WriteString("me\n")
		case strings.HasSuffix(screen, "Password for 'https://me@"+githost.Name+"': "):
			prompts += "P"
			_, _ = terminal.WriteString(typed + "\n")
		}
		if strings.Contains(prompts, "UU") {
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
		}
	}
	_ = command.Wait()
	if strings.Contains(screen, typed) {
		w.t.Errorf("the password is on the screen:\n%s", screen)
	}
	return prompts, command.ProcessState.ExitCode()
}

func TestLoginPromptsComeOneAtATimeAndNoMoreOftenThanTheClients(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.needLogin()
	w.git.Commit("other", map[string]string{"main.tf": output("other")})
	w.twins("main.tf", testbed.LocalBackend+call("a", netRepo+"?ref=main")+call("b", repo("other")+"?ref=main"))
	for _, typed := range []string{"mistyped", password, password, "mistyped"} {
		want, wantExit := w.atTerminal("plain", typed, w.client, "init")
		if got, exit := w.atTerminal("cached", typed, "tfcache", "run", "--", "init"); got != want || exit != wantExit || want != "UPUP" {
			t.Fatalf("typing %q gave the prompts %q and exit %d; the client has %q and %d", typed, got, exit, want, wantExit)
		}
		// A branch that has moved must not cost a second login.
		w.git.Commit("net", nil)
	}
}

func TestARefusedSSHKeyIsTriedNoMoreOftenThanByTheClient(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	ssh := w.Write("ssh", "#!/bin/sh\necho try >>\"$0.log\"\necho 'git@host: Permission denied (publickey).' >&2\nexit 255\n")
	testbed.Must(t, os.Chmod(ssh, 0o700))
	w.Shell = w.With("GIT_SSH_COMMAND="+ssh, "GIT_SSH_VARIANT=ssh")
	const source = "git::ssh://git@" + githost.Name + "/net.git?ref="
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", source+"v2")
	computed := "locals { at = urldecode(\"v1\") }\nmodule \"m\" { source = \"" + source + "${local.at}\" }\n"
	const locked = "provider \"registry.opentofu.org/acme/widget\" { version = \"1.0.0\" }\n"
	for _, c := range []struct{ calls, lock string }{
		{calls: call("direct", source+"v1") + call("registered", "acme/net/null")},
		// The client clones these itself: ahead of its init if there is no lock file.
		{calls: computed}, {calls: computed, lock: locked},
	} {
		tries := func(program string, args ...string) int {
			w.Write("ssh.log", "")
			w.Write("unit/.terraform.lock.hcl", c.lock)
			done := w.unit("unit", c.calls).Run(program, args...)
			if wantText(t, done.Output(), "publickey"); done.Exit != 1 {
				t.Error(done)
			}
			return strings.Count(w.Read("ssh.log"), "try")
		}
		want := tries(w.client, "init")
		for _, args := range [][]string{{"run", "--", "init"}, {"run", "--", "plan"}, {"warm"}} {
			if got := tries("tfcache", args...); got > want {
				t.Errorf("%q tried the key %d times, and the client %d, for %+v", args, got, want, c)
			}
		}
	}
}
