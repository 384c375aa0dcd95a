package serve

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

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

// serverName is a host name that a browser can be made to find on loopback.
const serverName = "tf.example.test"

// openBrowser finds serverName at the server whose URL is given. It trusts any certificate.
func openBrowser(t *testing.T, serverURL string) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		testbed.Missing(t, err)
	}
	dir := testbed.TempDir(t)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--hide-scrollbars", "--disable-dev-shm-usage", "--user-data-dir=" + dir, "--remote-debugging-pipe",
		"--no-proxy-server", "--host-resolver-rules=MAP " + serverName + " " + strings.TrimPrefix(serverURL, "https://") + ", MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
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
	b.call("Security.setIgnoreCertificateErrors", `{"ignore":true}`)
	b.resize(desktop)
	return b
}

// answer has the fields of every reply that these tests read.
type answer struct {
	TargetID, SessionID string
	Data                []byte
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
	b.until(selector+" shows "+want, func() bool { return strings.Contains(b.text(selector), want) })
}

// until asks less often than [testbed.Until], since each look makes the browser lay out
// the page. When it gives up, it says what the page shows.
func (b *browser) until(what string, holds func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting until %s; %s shows:\n%s", what, b.evaluate("location"), b.text("body"))
		}
	}
}

func (b *browser) lacks(selector, unwanted string) {
	b.t.Helper()
	if text := b.text(selector); strings.Contains(text, unwanted) {
		b.t.Errorf("%s shows %q:\n%s", selector, unwanted, text)
	}
}

// click waits for a link or a button that has some text, and clicks it.
func (b *browser) click(text string) {
	b.t.Helper()
	b.until("there is a link or button with "+text, func() bool {
		return b.evaluate(fmt.Sprintf(`([...document.querySelectorAll("a, button")].find((e) => e.textContent.includes(%q)).click(), true)`, text)) == "true"
	})
}

// The widths of screens.
const desktop, phone = 1200, 390

func (b *browser) resize(width int) {
	b.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width":%d,"height":800,"deviceScaleFactor":1,"mobile":false}`, width))
}

var screenshots = flag.String("screenshots", "", "a folder for pictures of the page's views")

// fits checks that on both screens nothing is cut off or needs the page to be scrolled
// sideways. With -screenshots it saves NAME.png and NAME-phone.png.
func (b *browser) fits(name string) {
	b.t.Helper()
	b.until("all is loaded", func() bool { return !strings.Contains(b.text("body"), "Loading…") })
	for _, width := range []int{phone, desktop} {
		b.resize(width)
		if cut := b.evaluate(`[document.documentElement, ...document.querySelectorAll(".card, .version, .address, td > div")]
			.filter((e) => e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > innerWidth).map((e) => e.outerHTML.slice(0, 120)).join("\n") || "none"`); cut != "none" {
			b.t.Errorf("%s is too wide for %d px:\n%s", name, width, cut)
		}
		if *screenshots != "" {
			picture := b.call("Page.captureScreenshot", fmt.Sprintf(`{"captureBeyondViewport":true,"clip":{"x":0,"y":0,"width":%d,"height":%s,"scale":1}}`,
				width, b.evaluate("document.documentElement.scrollHeight")))
			file := map[int]string{phone: name + "-phone.png", desktop: name + ".png"}[width]
			testbed.Must(b.t, os.WriteFile(filepath.Join(*screenshots, file), picture.Data, 0o644))
		}
	}
}

func (b *browser) typeInto(selector, text string) {
	b.evaluate(fmt.Sprintf("document.querySelector(%q).select()", selector))
	b.call("Input.insertText", fmt.Sprintf(`{"text":%q}`, text))
}
