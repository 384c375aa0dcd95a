package storage

import (
	"cmp"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// pretendAWS is a transport that connects to nothing. It notes each request as
// "host/path region", and redirects those that are signed for another region than home.
type pretendAWS struct {
	home  string
	asked []string
}

var signingRegion = regexp.MustCompile(`/([^/]+)/s3/aws4_request`)

func (p *pretendAWS) RoundTrip(r *http.Request) (*http.Response, error) {
	region := signingRegion.FindStringSubmatch(r.Header.Get("Authorization"))[1]
	p.asked = append(p.asked, r.URL.Host+r.URL.Path+" "+region)
	reply := &http.Response{StatusCode: http.StatusNoContent, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("")), Request: r}
	if p.home != "" && region != p.home {
		reply.StatusCode = http.StatusMovedPermanently
		reply.Header.Set("X-Amz-Bucket-Region", p.home)
	}
	return reply, nil
}

// withAWSSettings leaves the process no AWS variables but these, and no profile but this one.
func withAWSSettings(t *testing.T, env, profile string) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	file := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(file, []byte("[default]\n"+profile), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_CONFIG_FILE", file)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	for entry := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func TestTheEndpointIsTheOneThatAWSsToolsWouldUse(t *testing.T) {
	for name, c := range map[string]struct {
		env, profile, bucket, home string
		options                    S3Options
		want                       []string // what two calls ask; one entry stands for both
	}{
		"nothing set":   {want: []string{"acme.s3.us-east-1.amazonaws.com/k us-east-1"}},
		"GovCloud":      {env: "AWS_REGION=us-gov-west-1", want: []string{"acme.s3.us-gov-west-1.amazonaws.com/k us-gov-west-1"}},
		"China":         {env: "AWS_DEFAULT_REGION=cn-north-1", want: []string{"acme.s3.cn-north-1.amazonaws.com.cn/k cn-north-1"}},
		"new partition": {env: "AWS_REGION=eusc-de-east-1", want: []string{"acme.s3.eusc-de-east-1.amazonaws.eu/k eusc-de-east-1"}},
		"new region":    {env: "AWS_REGION=eu-east-9", want: []string{"acme.s3.eu-east-9.amazonaws.com/k eu-east-9"}},
		"dotted bucket": {env: "AWS_REGION=eu-east-9", bucket: "a.b.c", want: []string{"s3.eu-east-9.amazonaws.com/a.b.c/k eu-east-9"}},
		"FIPS":          {env: "AWS_REGION=us-east-2 AWS_USE_FIPS_ENDPOINT=true", want: []string{"acme.s3-fips.us-east-2.amazonaws.com/k us-east-2"}},
		"profile":       {profile: "region = eu-west-1\nuse_dualstack_endpoint = true", want: []string{"acme.s3.dualstack.eu-west-1.amazonaws.com/k eu-west-1"}},
		"flag first":    {env: "AWS_REGION=us-east-2", options: S3Options{Region: "eu-west-1"}, want: []string{"acme.s3.eu-west-1.amazonaws.com/k eu-west-1"}},
		"given": {
			env: "AWS_REGION=us-east-2 AWS_USE_DUALSTACK_ENDPOINT=true", options: S3Options{Endpoint: "s3-eu-west-1.amazonaws.com"},
			want: []string{"acme.s3-eu-west-1.amazonaws.com/k eu-west-1"},
		},
		"given, and global": {
			options: S3Options{Endpoint: "https://s3.amazonaws.com"}, home: "eu-west-1",
			want: []string{"acme.s3.amazonaws.com/k us-east-1", "acme.s3.amazonaws.com/k eu-west-1", "acme.s3.amazonaws.com/k eu-west-1"},
		},
		"given, global, and a dotted bucket elsewhere": {
			options: S3Options{Endpoint: "s3.amazonaws.com"}, bucket: "a.b.c", home: "eu-west-1",
			want: []string{"s3.amazonaws.com/a.b.c/k us-east-1", "s3.eu-west-1.amazonaws.com/a.b.c/k eu-west-1", "s3.eu-west-1.amazonaws.com/a.b.c/k eu-west-1"},
		},
		"a server, beside a variable that only the AWS CLI knows": {
			env: "AWS_ENDPOINT_URL=https://s3.example.test AWS_RETRY_MODE=legacy", options: S3Options{Region: "here"},
			want: []string{"s3.example.test/acme/k here"},
		},
		"the profile's server": {
			profile: "services = own\n[services own]\ns3 =\n  endpoint_url = https://s3.example.test", options: S3Options{Region: "here"},
			want: []string{"s3.example.test/acme/k here"},
		},
		"ignored server": {
			env:  "AWS_ENDPOINT_URL=https://s3.example.test AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true",
			want: []string{"acme.s3.us-east-1.amazonaws.com/k us-east-1"},
		},
		"bucket elsewhere": {
			env: "AWS_REGION=us-gov-west-1 AWS_USE_FIPS_ENDPOINT=true", home: "us-gov-east-1",
			want: []string{
				"acme.s3-fips.us-gov-west-1.amazonaws.com/k us-gov-west-1",
				"acme.s3-fips.us-gov-east-1.amazonaws.com/k us-gov-east-1", "acme.s3-fips.us-gov-east-1.amazonaws.com/k us-gov-east-1",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			withAWSSettings(t, c.env, c.profile)
			aws, bucket := &pretendAWS{home: c.home}, cmp.Or(c.bucket, "acme")
			client, err := NewClient(t.Context(), c.options, bucket, credentials.NewStaticV4("key", "secret", ""), aws)
			for range 2 {
				if err == nil {
					err = client.RemoveObject(t.Context(), bucket, "k", minio.RemoveObjectOptions{})
				}
			}
			if len(c.want) == 1 {
				c.want = slices.Repeat(c.want, 2)
			}
			if err != nil || !slices.Equal(aws.asked, c.want) {
				t.Errorf("asked %q, want %q: %v", aws.asked, c.want, err)
			}
		})
	}
}

func TestARegionThatNoHostCouldHaveIsRefused(t *testing.T) {
	withAWSSettings(t, "AWS_REGION=example.test/", "")
	if _, err := NewClient(t.Context(), S3Options{}, "acme", nil, &pretendAWS{}); err == nil || !strings.Contains(err.Error(), `the region "example.test/"`) {
		t.Errorf("got %v", err)
	}
}
