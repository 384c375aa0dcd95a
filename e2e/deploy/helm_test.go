package deploy

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/clouds"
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
		Strategy struct{ Type string }
		Template struct {
			Spec struct {
				Containers []container
				Volumes    []struct {
					Name      string
					ConfigMap struct{ Name string } `yaml:"configMap"`
					Claim     struct {
						Name string `yaml:"claimName"`
					} `yaml:"persistentVolumeClaim"`
					Secret struct {
						Name string `yaml:"secretName"`
					}
				}
			}
		}
	}
}

type container struct {
	Args    []string
	Env     []struct{ Name, Value string }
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
	files, claims := map[string]map[string]string{}, map[string]string{}
	for _, volume := range pod.Volumes {
		claims[volume.Name] = volume.Claim.Name
		files[volume.Name] = objects["Secret/"+volume.Secret.Name].Data
		if volume.ConfigMap.Name != "" {
			files[volume.Name] = objects["ConfigMap/"+volume.ConfigMap.Name].Data
		}
	}
	for _, mount := range main.Mounts {
		if _, declared := files[mount.Name]; !declared {
			m.t.Errorf("there is no volume %s", mount.Name)
		}
		if _, lasting := objects["PersistentVolumeClaim/"+claims[mount.Name]]; !lasting && mount.Name == "cache" {
			testbed.Must(m.t, os.RemoveAll(m.local(mount.Path)))
		}
		for name, text := range files[mount.Name] {
			m.Write(m.local(mount.Path+"/"+name), m.local(text))
		}
	}
	for _, from := range main.EnvFrom {
		for name, value := range objects["Secret/"+from.Secret.Name].Data {
			m.Shell = m.With(name + "=" + value)
		}
	}
	for _, variable := range main.Env {
		m.Shell = m.With(variable.Name + "=" + m.local(variable.Value))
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

func TestWithNoBucketWhatIsPublishedOutlivesThePod(t *testing.T) {
	m := newMachine(t)
	objects := m.render(`{auth: {tokens: ["secret publish:corp"]}, drain: {delaySeconds: 0}}`)
	if strategy := objects["Deployment/tfcache"].Spec.Strategy.Type; strategy != "Recreate" {
		t.Errorf("two pods may want the claim at once: %s", strategy)
	}
	first := m.runPod(objects)
	has(t, m.publishesAndAsksDoctor("http://"+m.address, "secret"), "1 module, kept only in the server's cache folder")
	m.stop(first)
	m.runPod(objects)
	has(t, m.With("TF_CLI_CONFIG_FILE="+m.Path("user.tfrc")).In("network").OK("tfcache", "doctor", "--server", "http://"+m.address).Stdout, "1 module")
}

func TestTheChartStartsATierOnGoogleCloudAndOnAzure(t *testing.T) {
	for name, start := range map[string]func(testing.TB) clouds.Cloud{"GCS": clouds.GCS, "Azure": clouds.Azure} {
		t.Run(name, func(t *testing.T) {
			m, bucket := newMachine(t), start(t).Bucket(t)
			// The chart must set the two variables that it has values for. The rest lead to the emulator.
			own, secrets := "", map[string]manifest{"Secret/cloud": {Data: map[string]string{}}}
			for _, variable := range bucket.Env {
				switch name, value, _ := strings.Cut(variable, "="); name {
				case "GOOGLE_APPLICATION_CREDENTIALS":
					own, secrets["Secret/key"] = "googleKeySecret: key", manifest{Data: map[string]string{"key.json": m.Read(value)}}
				case "AZURE_STORAGE_ACCOUNT":
					own = "azureAccount: " + value
				default:
					secrets["Secret/cloud"].Data[name] = value
				}
			}
			objects := m.render(fmt.Sprintf(`
storage: {url: %q, redirect: true, existingSecret: cloud, %s}
upstream: %s
auth: {tokens: ["secret publish:corp"]}
podLabels: {azure.workload.identity/use: true}
`, bucket.URL, own, m.Serve().URL))
			maps.Copy(objects, secrets)
			m.runPod(objects)
			has(t, m.publishesAndAsksDoctor("http://"+m.address, "secret"), "kept only in the server's bucket", "the server fetches from", "archives come from")
		})
	}
}

func TestTheChartStartsAServerWithEverythingSet(t *testing.T) {
	m, bucket, signer := newMachine(t), minio.Start(t).Bucket(t), issuer.New(t)
	m.Registry.Handle(issuer.Host, signer)
	objects := m.render(fmt.Sprintf(`
storage: {url: %q, endpoint: %q, region: us-east-1, accessKey: %q, secretKey: %q}
auth:
  tokens: ["first # ci", second read:acme]
  oidc: {issuer: %q, audience: %q, claims: ["sub=j*"]}
  login: {clientId: tfcache, clientSecret: x, life: 8h}
  grants: ["read:acme publish:corp if sub=j*"]
  restrict: [acme]
originConfigSecret: origins
tlsSecret: tls
settings:
  allow_host: [registry.opentofu.org, %s]
  deny_provider: ["hashicorp/null >= 3, < 4"]
  deny_module: ["acme/pet/null # ${not} a template"]
  min_release_age: 7d
  min_release_age_except: ["acme/*"]
  max_flights: 4
drain: {delaySeconds: 0}
ingress: {enabled: true, host: tfcache.example.test}
`, bucket.URL, bucket.Endpoint, bucket.Options().AccessKey, bucket.Options().SecretKey, issuer.URL, issuer.Audience, standin.PrivateHost))
	want := []string{
		"ConfigMap/tfcache", "Deployment/tfcache", "Ingress/tfcache", "PodDisruptionBudget/tfcache",
		"Secret/tfcache-login", "Secret/tfcache-storage", "Secret/tfcache-tokens", "Service/tfcache", "ServiceAccount/tfcache",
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
	has(t, m.publishesAndAsksDoctor("https://"+m.address, signer.Token(nil)), "publish:corp read:acme", "2 rules, and new releases wait 7d")
	has(t, m.Run("tfcache", "doctor", "--server", "https://"+m.address).Stdout, "tofu login "+m.address)
	bare := m.With("TF_CLI_CONFIG_FILE=" + m.Write("bare.tfrc", fmt.Sprintf(`credentials %q { token = "first" }`, m.address)))
	if listed := bare.OK("tfcache", "ls", "--server", "https://"+m.address); strings.Contains(listed.Stdout, "gadget") {
		t.Errorf("a restricted provider is listed: %s", listed)
	}
	m.stop(server)
	m.holdsGadget(bucket)
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	m := newMachine(t)
	for value, want := range map[string]string{
		"replicas=2": "set storage.url", "ingress.enabled=true": "ingress.host", "storage.accessKey=a": "storage.secretKey",
		"storage.redirect=true": "set storage.url", "storage.url=gs://abc,storage.region=x": "s3:// alone", "storage.url=azblob://abc": "storage.azureAccount",
		"storage.url=s3://abc,persistence.enabled=true": "one replica", "persistence.enabled=false,auth.tokens={a publish:corp}": "lost with the pod",
		"auth.login.clientId=a": "auth.login.issuer", "auth.allowAnonymous=true,auth.restrict={a}": "told apart",
		"auth.restrict={a},settings.restrict={b}": "list them all",
	} {
		if result := m.Run(testbed.Tool(t, tools.Helm), "template", m.source(chart), "--set", value); result.Exit == 0 || !strings.Contains(result.Stderr, want) {
			t.Error(result)
		}
	}
}
