package bench

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os/user"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

const awsListing = "/v1/mirror/registry.opentofu.org/hashicorp/aws/" + awsVersion + ".json"

// findArchive asks a server for the AWS provider as a client does.
func findArchive(client *http.Client, server string) (listing json.RawMessage, archive string, err error) {
	response, err := client.Get(server + awsListing)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	var parsed struct {
		Archives map[string]struct{ URL string }
	}
	if err = json.NewDecoder(response.Body).Decode(&listing); err == nil {
		err = json.Unmarshal(listing, &parsed)
	}
	var address *url.URL
	if err == nil {
		address, err = response.Request.URL.Parse(parsed.Archives[standin.ThisPlatform].URL)
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", response.Status, err)
	}
	return listing, address.String(), nil
}

// BenchmarkServer compares cached answers with nginx's for the same bytes.
func BenchmarkServer(b *testing.B) {
	bed := awsBed(b)
	client := &http.Client{Transport: bed.Registry.Transport()}
	row := table("Cached", "tfcache", "nginx", "Ratio")
	for _, scheme := range []string{"http", "https"} {
		flags := []string{"--no-access-log", "--cache-dir", bed.CacheDir}
		if scheme == "http" {
			flags = append(flags, "--no-tls")
		}
		server := bed.Serve(flags...)
		listing, archive, err := findArchive(client, server.URL)
		testbed.Must(b, err)
		testbed.Must(b, discard(client, archive, ""))
		bed.Write("www/aws.json", string(listing))
		bed.Write("www/aws.zip", string(bed.Registry.Archive("hashicorp/aws", awsVersion, standin.ThisPlatform)))
		nginx, stop := startNginx(b, bed, scheme)

		ours, theirs := alternate(b, bed, "8", archive, nginx+"/aws.zip")
		row("archive over "+scheme, fmt.Sprintf("%.2f GB/s", ours.bytes/1e9), fmt.Sprintf("%.2f GB/s", theirs.bytes/1e9), ratio(ours.bytes, theirs.bytes))
		ours, theirs = alternate(b, bed, "64", server.URL+awsListing, nginx+"/aws.json")
		row("JSON over "+scheme, fmt.Sprintf("%.0f/s", ours.requests), fmt.Sprintf("%.0f/s", theirs.requests), ratio(ours.requests, theirs.requests))
		stop()
		server.Stop()
	}
}

func startNginx(b *testing.B, bed *testbed.Bed, scheme string) (address string, stop func()) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(b, err)
	testbed.Must(b, free.Close())
	me, err := user.Current()
	testbed.Must(b, err)
	listen := free.Addr().String()
	if scheme == "https" {
		cert, key := bed.Registry.KeyPair()
		listen += fmt.Sprintf(" ssl; ssl_certificate %s; ssl_certificate_key %s", cert, key)
	}
	var scratch string
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		scratch += fmt.Sprintf("%s_temp_path %s; ", kind, bed.Path("nginx"))
	}
	config := bed.Write("nginx/nginx.conf", fmt.Sprintf(`daemon off; worker_processes auto; user %s; pid %s;
events {}
http { access_log off; sendfile on; keepalive_requests 1000000; %s server { listen %s; root %s; } }
`, me.Username, bed.Path("nginx/pid"), scratch, listen, bed.Path("www")))
	process := bed.Start(testbed.Tool(b, tools.Nginx), "-e", "stderr", "-c", config)
	stop = sync.OnceFunc(func() { // a kill would leave its workers running
		_ = process.Signal(syscall.SIGTERM)
		<-process.Done()
	})
	b.Cleanup(stop)
	process.Until("nginx listens", func() bool { return bed.Exists("nginx/pid") })
	return scheme + "://" + free.Addr().String(), stop
}

// rate is what a server gave, each second.
type rate struct{ requests, bytes float64 }

var (
	requestsLine = regexp.MustCompile(`Requests/sec:\s*([\d.]+)`)
	transferLine = regexp.MustCompile(`Transfer/sec:\s*(\S+)B`)
)

// alternate loads two addresses by turns, and returns the mean rate of each.
func alternate(b *testing.B, bed *testbed.Bed, connections, first, second string) (rate, rate) {
	const rounds = 3
	var rates [2]rate
	for range rounds {
		for i, address := range []string{first, second} {
			report := bed.OK(testbed.Tool(b, tools.Wrk), "-t1", "-c"+connections, "-d2s", "--timeout=10s", address).Stdout
			if strings.Contains(report, "Non-2xx") || strings.Contains(report, "Socket errors") {
				b.Fatal(report)
			}
			rates[i].requests += number(requestsLine, report) / rounds
			var transfer quantity.Size
			testbed.Must(b, transfer.Set(transferLine.FindStringSubmatch(report)[1]+"iB"))
			rates[i].bytes += float64(transfer) / rounds
		}
	}
	return rates[0], rates[1]
}

// BenchmarkCrowd sends 200 clients at once for a package that is not cached.
func BenchmarkCrowd(b *testing.B) {
	bed := awsBed(b)
	bed.Registry.SetLine(officeLine)
	server, start := bed.Serve(), time.Now()
	var crowd sync.WaitGroup
	for range 200 {
		crowd.Go(func() {
			client := &http.Client{Transport: bed.Registry.Transport()}
			_, archive, err := findArchive(client, server.URL)
			if err == nil {
				err = discard(client, archive, "")
			}
			if err != nil {
				b.Error(err)
			}
		})
	}
	crowd.Wait()
	table("Work", "Time", "Downloads", "Server's peak memory")("200 clients at once on the cold AWS provider, over https",
		seconds(sample{seconds: time.Since(start).Seconds()}),
		fmt.Sprintf("%.3g", bed.Registry.Downloads("hashicorp/aws", awsVersion)), megabytes(peakResidentMB(server.Pid)))
}
