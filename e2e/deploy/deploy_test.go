// Package deploy checks deploy/ and docker-compose.yml as far as that can be done
// with no container engine: by their own linters, and by running the commands,
// environments and files that they describe.
package deploy

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/issuer"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// machine stands in for a container or a host: its folders are below the bed's,
// and its server's port is a free one on loopback.
type machine struct {
	*testbed.Bed
	t       *testing.T
	address string
	swaps   []string // more text to replace, as old, new, old, new
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer listener.Close()
	m := &machine{Bed: testbed.New(t), t: t, address: listener.Addr().String()}
	for _, dir := range []string{"tmp", "shared", "run/tfcache"} {
		testbed.Must(t, os.MkdirAll(m.Path(dir), 0o755))
	}
	m.Write("unit/main.tf", testbed.Requires("acme/gadget"))
	return m
}

var (
	ownFolders = regexp.MustCompile(`(^|[\s="'])(/etc/tfcache|/var/cache|/var/lib|/run/tfcache|/tmp|/shared)\b`)
	ownPort    = regexp.MustCompile(`(localhost|127\.0\.0\.1|0\.0\.0\.0)?:8?443\b`)
)

// local rewrites text from a deployment file for this machine.
func (m *machine) local(text string) string {
	text = ownFolders.ReplaceAllString(text, "${1}"+m.Dir+"${2}")
	return strings.NewReplacer(append(m.swaps, "/usr/bin/tfcache", "tfcache")...).Replace(ownPort.ReplaceAllString(text, m.address))
}

// start runs a command line from a deployment file.
func (m *machine) start(words ...string) *testbed.Process {
	words = slices.Clone(words)
	for i := range words {
		words[i] = m.local(words[i])
	}
	return m.Start(words[0], words[1:]...)
}

func (m *machine) succeeds(process *testbed.Process) {
	m.t.Helper()
	if result := process.Wait(); result.Exit != 0 {
		m.t.Fatal(result)
	}
}

func (m *machine) stop(server *testbed.Process) {
	m.t.Helper()
	testbed.Must(m.t, server.Signal(syscall.SIGTERM))
	m.succeeds(server)
}

// await runs a readiness command until it passes, as a scheduler would.
func (m *machine) await(server *testbed.Process, check ...string) {
	m.t.Helper()
	server.Until("it is ready", func() bool { return m.start(check...).Wait().Exit == 0 })
}

// installs checks that a plain client gets a provider from the server.
func (m *machine) installs(server *testbed.Process, token string, env ...string) {
	m.t.Helper()
	config := m.OK("tfcache", "config", "--server", "https://"+m.address).Stdout + fmt.Sprintf("credentials %q { token = %q }\n", m.address, token)
	m.With(append(env, "TF_CLI_CONFIG_FILE="+m.Write("client.tfrc", config))...).In("unit").OK("tofu", "init")
	m.served(server)
}

func (m *machine) served(server *testbed.Process) {
	server.Until("it logs the archive", func() bool { return strings.Contains(server.Output(), "terraform-provider-gadget_1.10.0_") })
}

// holdsGadget checks that the server's package has reached the bucket.
func (m *machine) holdsGadget(bucket *minio.Bucket) {
	m.t.Helper()
	for object, err := range bucket.Open(m.t).List(m.t.Context(), "") {
		if testbed.Must(m.t, err); strings.Contains(object.Key, "gadget") && strings.HasSuffix(object.Key, ".zip") {
			return
		}
	}
	m.t.Error("the bucket has no archive")
}

func (m *machine) source(path string) string { return filepath.Join(testbed.Checkout(m.t), path) }

// find returns the first group of a pattern's last match.
func (m *machine) find(text, pattern string) string {
	m.t.Helper()
	matches := regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1)
	if matches == nil {
		m.t.Fatalf("no %s in:\n%s", pattern, text)
	}
	return matches[len(matches)-1][1]
}

func TestTheImageIsNotRootAndIsClosedByDefault(t *testing.T) {
	m := newMachine(t)
	dockerfile := m.Read(m.source("deploy/Dockerfile"))
	m.find(dockerfile, `^USER ([1-9]\d*):\d+$`) // a number, which Kubernetes can check
	m.find(m.Read(m.source("go.mod")), `^go (`+regexp.QuoteMeta(m.find(dockerfile, `golang:(\S+)`))+`)`)

	var command []string
	testbed.Must(t, json.Unmarshal([]byte(m.find(dockerfile, `^CMD (.*)`)), &command))
	// Should it not refuse, the missing folder stops it.
	if result := m.Run("tfcache", append(command, "--ready-file=none/ready")...); result.Exit != 1 || !strings.Contains(result.Stderr, "--allow-anonymous") {
		t.Error(result)
	}
}

func TestComposeStartsAServerOnMinIO(t *testing.T) {
	m, bucket := newMachine(t), minio.Start(t).Bucket(t)
	compose := m.With("MINIO_ROOT_USER="+bucket.Options().AccessKey, "MINIO_ROOT_PASSWORD="+bucket.Options().SecretKey)
	var project struct {
		Services map[string]struct {
			Command, Entrypoint []string
			Environment         map[string]string
			Volumes             []struct{ Type, Source, Target string }
			Healthcheck         struct{ Test []string }
			Build               struct{ Context, Dockerfile string }
			Ports               []struct {
				HostIP string `json:"host_ip"`
			}
		}
	}
	rendered := compose.OK(testbed.Tool(t, tools.Compose), "--file", m.source("docker-compose.yml"), "config", "--format", "json")
	testbed.Must(t, json.Unmarshal([]byte(rendered.Stdout), &project))
	service := project.Services["tfcache"]
	m.Read(filepath.Join(service.Build.Context, service.Build.Dockerfile))
	if len(service.Ports) != 1 || service.Ports[0].HostIP != "127.0.0.1" {
		t.Errorf("a server that needs no token is published at %v", service.Ports)
	}

	made := m.find(strings.Join(project.Services["bucket"].Entrypoint, " "), `mc mb .* store/(\S+)`)
	m.swaps = []string{"http://minio:9000", bucket.Endpoint, "s3://" + made + "/", strings.TrimSuffix(bucket.URL, "/") + "/"}
	for name, value := range service.Environment {
		m.Shell = m.With(name + "=" + m.local(value))
	}
	for _, volume := range service.Volumes {
		if volume.Type == "bind" {
			m.Write(m.local(volume.Target+"/server.hcl"), m.Read(filepath.Join(volume.Source, "server.hcl")))
		}
	}
	server := m.start(append([]string{"tfcache"}, service.Command...)...)
	m.await(server, service.Healthcheck.Test[1:]...)
	m.installs(server, "", "SSL_CERT_FILE="+m.Path("tmp/tfcache.pem"))
	m.stop(server)
	m.holdsGadget(bucket)
}

func TestAServerStartsWithEverySettingThatAConfigSuggests(t *testing.T) {
	for _, file := range []string{"deploy/compose/server.hcl", "deploy/systemd/server.hcl"} {
		t.Run(file, func(t *testing.T) {
			m, bucket := newMachine(t), minio.Start(t).Bucket(t)
			m.Registry.Handle(issuer.Host, issuer.New(t))
			m.swaps = []string{"https://id.example.com", issuer.URL, "https://tf.example.com", m.Serve().URL, "s3://acme-tfcache/cache", bucket.URL}
			cert, key := m.Registry.KeyPair()
			config := m.local(regexp.MustCompile(`(?m)^# (\w+ +=)`).ReplaceAllString(m.Read(m.source(file)), "$1"))
			for name, text := range map[string]string{"tokens": "secret publish:corp", "login-secret": "x", "server.hcl": config, "tls.crt": m.Read(cert), "tls.key": m.Read(key)} {
				m.Write("etc/tfcache/"+name, text)
			}
			m.Shell = m.With(bucket.Env()...)
			server := m.Serve(append(bucket.Flags(), "--config", m.Path("etc/tfcache/server.hcl"))...)
			has(t, m.publishesAndAsksDoctor(server.URL, "secret"), "publish:corp", "the server fetches from", "archives come from", "new releases wait 7d")
		})
	}
}

// publishesAndAsksDoctor returns what doctor says of a server once it has a module of its own.
func (m *machine) publishesAndAsksDoctor(url, token string) string {
	m.t.Helper()
	_, host, _ := strings.Cut(url, "://")
	user := m.With("TFCACHE_SERVER="+url, "TFCACHE_TF_PATH=tofu", "TF_CLI_CONFIG_FILE="+m.Write("user.tfrc", fmt.Sprintf("credentials %q { token = %q }", host, token)))
	m.Write("network/main.tf", `output "a" { value = 1 }`)
	user.OK("tfcache", "publish", "module", "corp/network/aws", "1.0.0", "network")
	return user.In("network").OK("tfcache", "doctor").Stdout
}

func has(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestTheSystemdUnitStartsReloadsAndStops(t *testing.T) {
	m := newMachine(t)
	unit := m.Read(m.source("deploy/systemd/tfcache.service"))
	cert, key := m.Registry.KeyPair()
	m.Write("etc/tfcache/tls.crt", m.Read(cert))
	m.Write("etc/tfcache/tls.key", m.Read(key))
	m.Write("etc/tfcache/tokens", "first\n")
	m.Write("etc/tfcache/server.hcl", m.local(m.Read(m.source("deploy/systemd/server.hcl"))))

	server := m.start(strings.Fields(m.find(unit, `^ExecStart=(.*)`))...)
	m.await(server, strings.Fields(m.find(unit, `^ExecStartPost=(.*)`))...)
	m.Write("etc/tfcache/tokens", "second publish:corp\n")
	// The shell's own kill, since a bare system may have no other.
	m.With(fmt.Sprint("MAINPID=", server.Pid)).OK("sh", "-c", m.find(unit, `^ExecReload=/bin/(.*)`))
	server.Until("it has reloaded", func() bool { return strings.Contains(server.Output(), "reloaded") })
	m.installs(server, "second")
	has(t, m.publishesAndAsksDoctor("https://"+m.address, "second"), "1 module, kept only in the server's cache folder")
	m.stop(server)
	if state := "var/lib/" + m.find(unit, `^StateDirectory=(.*)`); !m.Exists(state + "/published") {
		t.Errorf("what is published is not in %s", state)
	}
}
