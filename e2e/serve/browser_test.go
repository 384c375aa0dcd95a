package serve

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// browser is one tab of a headless Chromium, driven over its DevTools pipe. It
// can reach nothing but 127.0.0.1.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	calls    int
	session  string
}

func openBrowser(t *testing.T) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		testbed.Missing(t, err)
	}
	dir := testbed.TempDir(t)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--user-data-dir=" + dir, "--remote-debugging-pipe",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	theirCommands, commands, err := os.Pipe()
	testbed.Must(t, err)
	replies, theirReplies, err := os.Pipe()
	testbed.Must(t, err)
	command := exec.Command(program, args...)
	command.ExtraFiles, command.Env = []*os.File{theirCommands, theirReplies}, []string{"HOME=" + dir, "TMPDIR=" + dir, "PATH=" + os.Getenv("PATH")}
	process := testbed.Start(t, command)
	theirCommands.Close()
	theirReplies.Close()
	t.Cleanup(func() {
		commands.Close() // which ends it, with its helpers
		if result := process.Wait(); t.Failed() {
			t.Log(result)
		}
		replies.Close()
	})

	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	tab := b.call("Target.createTarget", `{"url":"about:blank"}`).TargetID
	b.session = b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId":%q,"flatten":true}`, tab)).SessionID
	return b
}

// answer has the fields of every reply that these tests read.
type answer struct {
	TargetID, SessionID string
	Result              struct{ Value string }
}

func (b *browser) call(method, params string) answer {
	b.t.Helper()
	b.calls++
	_, err := fmt.Fprintf(b.commands, `{"id":%d,"sessionId":%q,"method":%q,"params":%s}`+"\x00", b.calls, b.session, method, params)
	testbed.Must(b.t, err)
	for {
		raw, err := b.replies.ReadBytes(0)
		testbed.Must(b.t, err)
		var message struct {
			ID     int
			Result answer
		}
		testbed.Must(b.t, json.Unmarshal(raw[:len(raw)-1], &message))
		if message.ID == b.calls {
			return message.Result
		}
	}
}

func (b *browser) visit(url string) { b.call("Page.navigate", fmt.Sprintf(`{"url":%q}`, url)) }

// evaluate gives an expression's value as text, or "" if it throws.
func (b *browser) evaluate(expression string) string {
	return b.call("Runtime.evaluate", fmt.Sprintf(`{"expression":%q}`, "String("+expression+")")).Result.Value
}

func (b *browser) text(selector string) string {
	return b.evaluate(fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

// shows waits until an element has some text.
func (b *browser) shows(selector, want string) {
	b.t.Helper()
	testbed.Until(b.t, selector+" shows "+want, func() bool { return strings.Contains(b.text(selector), want) })
}

func (b *browser) typeInto(selector, text string) {
	b.evaluate(fmt.Sprintf("document.querySelector(%q).select()", selector))
	b.call("Input.insertText", fmt.Sprintf(`{"text":%q}`, text))
}
