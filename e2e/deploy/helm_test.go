package deploy

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/issuer"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

const chart = "deploy/helm/tfcache"

// manifest has what these tests read of any Kubernetes object.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Replicas int
		Template struct {
			Spec struct {
				Containers []container
				Volumes    []struct {
					Name      string
					ConfigMap struct{ Name string } `yaml:"configMap"`
					Secret    struct {
						Name string `yaml:"secretName"`
					}
				}
			}
		}
	}
}

type container struct {
	Args    []string
	EnvFrom []struct {
		Secret struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Startup   probe `yaml:"startupProbe"`
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
}

type probe struct {
	Get struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

// render lints the chart with some values, and returns its objects by "Kind/name".
func (m *machine) render(values string) map[string]manifest {
	m.t.Helper()
	helm, file := testbed.Tool(m.t, tools.Helm), m.Write("values.yaml", values)
	m.OK(helm, "lint", "--strict", m.source(chart), "--values", file)
	decoder := yaml.NewDecoder(strings.NewReader(m.OK(helm, "template", "tfcache", m.source(chart), "--values", file).Stdout))
	objects := map[string]manifest{}
	for {
		var object manifest
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		testbed.Must(m.t, err)
		if object.Kind == "Secret" {
			for key, value := range object.Data {
				plain, err := base64.StdEncoding.DecodeString(value)
				testbed.Must(m.t, err)
				object.Data[key] = string(plain)
			}
		}
		objects[object.Kind+"/"+object.Metadata.Name] = object
	}
}

// runPod does the kubelet's part: it mounts, starts and probes.
func (m *machine) runPod(objects map[string]manifest) *testbed.Process {
	m.t.Helper()
	pod := objects["Deployment/tfcache"].Spec.Template.Spec
	main := pod.Containers[0]
	files := map[string]map[string]string{}
	for _, volume := range pod.Volumes {
		files[volume.Name] = objects["Secret/"+volume.Secret.Name].Data
		if volume.ConfigMap.Name != "" {
			files[volume.Name] = objects["ConfigMap/"+volume.ConfigMap.Name].Data
		}
	}
	for _, mount := range main.Mounts {
		if _, declared := files[mount.Name]; !declared {
			m.t.Errorf("there is no volume %s", mount.Name)
		}
		for name, text := range files[mount.Name] {
			m.Write(m.local(mount.Path+"/"+name), text)
		}
	}
	for _, from := range main.EnvFrom {
		for name, value := range objects["Secret/"+from.Secret.Name].Data {
			m.Shell = m.With(name + "=" + value)
		}
	}

	server := m.start(append([]string{"tfcache"}, main.Args...)...)
	client := http.Client{Transport: m.Registry.Transport()}
	defer client.CloseIdleConnections()
	for _, p := range []probe{main.Startup, main.Readiness, main.Liveness} {
		url := m.local(fmt.Sprintf("%s://localhost:%s%s", strings.ToLower(cmp.Or(p.Get.Scheme, "HTTP")), p.Get.Port, p.Get.Path))
		server.Until(url+" passes", func() bool {
			response, err := client.Get(url)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			return response.StatusCode == http.StatusOK
		})
	}
	return server
}

func TestTheChartsDefaultsGiveOneReplicaWithAToken(t *testing.T) {
	m := newMachine(t)
	objects := m.render("{}")
	token := objects["Secret/tfcache-tokens"].Data["tokens"]
	if got := objects["Deployment/tfcache"].Spec.Replicas; got != 1 || len(token) < 32 {
		t.Errorf("%d replicas, and a token of %d characters", got, len(token))
	}
	server := m.runPod(objects)
	runner := m.With("TF_CLI_CONFIG_FILE=" + m.Write("rc", fmt.Sprintf("credentials %q { token = %q }", m.address, token)))
	runner.In("unit").OK("tfcache", "run", "--server", "http://"+m.address, "--server-only", "--", "init")
	m.served(server)
}

func TestTheChartStartsAServerWithEverythingSet(t *testing.T) {
	m, bucket, signer := newMachine(t), minio.Start(t).Bucket(t), issuer.New(t)
	m.Registry.Handle(issuer.Host, signer)
	objects := m.render(fmt.Sprintf(`
storage: {url: %q, endpoint: %q, region: us-east-1, accessKey: %q, secretKey: %q}
auth:
  tokens: ["first # ci", second]
  oidc: {issuer: %q, audience: %q, claims: ["sub=j*"]}
originConfigSecret: origins
tlsSecret: tls
settings:
  allow_host: [registry.opentofu.org, %s]
  deny_provider: ["hashicorp/null >= 3, < 4"]
  max_flights: 4
drain: {delaySeconds: 0}
ingress: {enabled: true, host: tfcache.example.test}
`, bucket.URL, bucket.Endpoint, bucket.Options().AccessKey, bucket.Options().SecretKey, issuer.URL, issuer.Audience, standin.PrivateHost))
	want := []string{
		"ConfigMap/tfcache", "Deployment/tfcache", "Ingress/tfcache", "PodDisruptionBudget/tfcache",
		"Secret/tfcache-storage", "Secret/tfcache-tokens", "Service/tfcache", "ServiceAccount/tfcache",
	}
	if got := slices.Sorted(maps.Keys(objects)); !slices.Equal(got, want) || objects["Deployment/tfcache"].Spec.Replicas != 3 {
		t.Errorf("it renders %v", got)
	}
	cert, key := m.Registry.KeyPair()
	objects["Secret/tls"] = manifest{Data: map[string]string{"tls.crt": m.Read(cert), "tls.key": m.Read(key)}}
	objects["Secret/origins"] = manifest{Data: map[string]string{"origins.tfrc": `credentials "` + standin.PrivateHost + `" { token = "x" }`}}

	server := m.runPod(objects)
	m.installs(server, "second")
	m.installs(server, signer.Token(nil))
	m.stop(server)
	m.holdsGadget(bucket)
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	m := newMachine(t)
	for value, want := range map[string]string{"replicas=2": "set storage.url", "ingress.enabled=true": "ingress.host", "storage.accessKey=a": "storage.secretKey"} {
		if result := m.Run(testbed.Tool(t, tools.Helm), "template", m.source(chart), "--set", value); result.Exit == 0 || !strings.Contains(result.Stderr, want) {
			t.Error(result)
		}
	}
}
