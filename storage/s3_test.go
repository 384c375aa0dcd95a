package storage_test

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	miniogo "github.com/minio/minio-go/v7"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/relay"
	"github.com/tfcache/tfcache/storage"
)

func write(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	testbed.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// sealEnvironment leaves no source of credentials but those that a test then sets.
func sealEnvironment(t *testing.T) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write(t, "credentials", ""))
	t.Setenv("AWS_CONFIG_FILE", write(t, "config", ""))
}

func refused(t *testing.T, options storage.S3Options, words string) {
	t.Helper()
	_, err := storage.OpenS3(t.Context(), options)
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), minio.SecretKey) {
		t.Errorf("got %v; want an error with %q and no secret", err, words)
	}
}

// refuseWrites reads the first few writes to their end, and answers with an error.
func refuseWrites(few int32, status int, code string) relay.Middleware {
	var seen atomic.Int32
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPut || seen.Add(1) > few {
			next.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Refused.</Message></Error>", code)
	}
}

func TestS3(t *testing.T) {
	sealEnvironment(t)
	server := minio.Start(t)

	t.Run("a wrong setting fails at the start, with the cause", func(t *testing.T) {
		bucket := server.Bucket(t)
		for words, change := range map[string]func(*storage.S3Options){
			`"no-such-bucket" does not exist`: func(o *storage.S3Options) { o.URL = "s3://no-such-bucket" },
			"SignatureDoesNotMatch":           func(o *storage.S3Options) { o.SecretKey = "another-secret" },
			"InvalidAccessKeyId":              func(o *storage.S3Options) { o.AccessKey = "nobody" },
			"speaks plain HTTP":               func(o *storage.S3Options) { o.Endpoint = strings.TrimPrefix(o.Endpoint, "http://") },
			"like s3://bucket/prefix":         func(o *storage.S3Options) { o.URL = "gs://bucket" },
			"may not hold credentials":        func(o *storage.S3Options) { o.URL = "s3://key:" + minio.SecretKey + "@bucket" },
			"no path or credentials":          func(o *storage.S3Options) { o.Endpoint = "http://key:" + minio.SecretKey + "@127.0.0.1" },
			"use AES256 or aws:kms":           func(o *storage.S3Options) { o.Encryption = "rot13" },
			"takes no KMS key":                func(o *storage.S3Options) { o.Encryption, o.KMSKey = "AES256", "key" },
			"holds no PEM certificate":        func(o *storage.S3Options) { o.CAFile = write(t, "ca.pem", "text") },
		} {
			options := bucket.Options()
			change(&options)
			refused(t, options, words)
		}
	})

	t.Run("a write that lost its folder is sent again, whole", func(t *testing.T) {
		for code, status := range map[string]int{"AccessDenied": http.StatusForbidden, "NoSuchKey": http.StatusNotFound} {
			bucket := server.Bucket(t)
			s := bucket.Open(t)
			bucket.Use(refuseWrites(2, status, code))
			put(t, s, "put", "content")
			bucket.Use(refuseWrites(2, status, code))
			_, err := s.Swap(t.Context(), "swap", []byte("content"), "")
			testbed.Must(t, err)
			for _, key := range []string{"put", "swap"} {
				if got, err := get(t.Context(), s, key); got != "content" {
					t.Errorf("after %s, %s holds %q, %v", code, key, got, err)
				}
			}
		}
	})

	t.Run("a write that stays refused fails, and is never a miss", func(t *testing.T) {
		bucket := server.Bucket(t)
		s := bucket.Open(t)
		bucket.Use(refuseWrites(100, http.StatusForbidden, "AccessDenied"))
		if err := s.Put(t.Context(), "key", strings.NewReader("x"), 1); err == nil || !strings.Contains(err.Error(), "check the access key") {
			t.Errorf("got %v", err)
		}
		bucket.Use(refuseWrites(100, http.StatusNotFound, "NoSuchKey"))
		if err := s.Put(t.Context(), "key", strings.NewReader("x"), 1); !errors.Is(err, storage.ErrUnavailable) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("blobs are encrypted as asked, below the prefix", func(t *testing.T) {
		bucket := server.Bucket(t)
		for want, change := range map[string]func(*storage.S3Options){
			"AES256":  func(o *storage.S3Options) { o.Encryption = "aes256" },
			"aws:kms": func(o *storage.S3Options) { o.KMSKey = minio.KMSKey },
		} {
			options := bucket.Options()
			change(&options)
			s, err := storage.OpenS3(t.Context(), options)
			testbed.Must(t, err)
			put(t, s, "key", "plain")
			object, err := server.Client.StatObject(t.Context(), bucket.Name, "cache/key", miniogo.StatObjectOptions{})
			testbed.Must(t, err)
			if got, _ := get(t.Context(), s, "key"); got != "plain" || object.Metadata.Get("X-Amz-Server-Side-Encryption") != want {
				t.Errorf("%s: content %q, headers %v", want, got, object.Metadata)
			}
			version, err := s.Swap(t.Context(), want[:3], []byte("1"), "")
			testbed.Must(t, err)
			_, err = s.Swap(t.Context(), want[:3], []byte("2"), version)
			testbed.Must(t, err)
		}
	})

	t.Run("a private authority is trusted only when named", func(t *testing.T) {
		bucket := server.Bucket(t)
		front := httptest.NewUnstartedServer(bucket)
		front.Config.ErrorLog = log.New(io.Discard, "", 0)
		front.StartTLS()
		defer front.Close()
		options := bucket.Options()
		options.Endpoint = front.URL
		refused(t, options, "S3 CA file")
		certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))
		for _, text := range []string{certificate, "\ufeff" + strings.ReplaceAll(certificate, "\n", "\r\n")} {
			options.CAFile = write(t, "ca.pem", text)
			s, err := storage.OpenS3(t.Context(), options)
			testbed.Must(t, err)
			put(t, s, "key", "x")
		}
	})

	t.Run("keys come from AWS's usual places", func(t *testing.T) {
		bucket := server.Bucket(t)
		options := storage.S3Options{URL: bucket.URL}
		t.Setenv("AWS_ENDPOINT_URL", bucket.Endpoint)
		works := func() {
			t.Helper()
			s, err := storage.OpenS3(t.Context(), options)
			testbed.Must(t, err)
			put(t, s, "key", "x")
		}
		refused(t, options, "no AWS credentials")

		t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write(t, "credentials",
			"[ci]\r\naws_access_key_id = "+minio.AccessKey+"\r\naws_secret_access_key = "+minio.SecretKey+"\r\n"))
		t.Setenv("AWS_PROFILE", "ci")
		works()
		t.Setenv("AWS_PROFILE", "typo")
		refused(t, options, `the profile "typo"`)

		t.Setenv("AWS_ACCESS_KEY_ID", minio.AccessKey)
		refused(t, options, "set both")
		t.Setenv("AWS_SECRET_ACCESS_KEY", minio.SecretKey)
		works()
	})

	t.Run("a profile may assume a role or run a program", func(t *testing.T) {
		bucket := server.Bucket(t)
		options := storage.S3Options{URL: bucket.URL, Endpoint: bucket.Endpoint}
		var assumed atomic.Int32
		sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("RoleArn") != "arn:aws:iam::123456789012:role/cache" || !strings.Contains(r.Header.Get("Authorization"), "Credential=person/") {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			assumed.Add(1)
			_, _ = fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials>
				<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken></SessionToken>
				<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`, minio.AccessKey, minio.SecretKey)
		}))
		defer sts.Close()
		t.Setenv("AWS_ENDPOINT_URL_STS", sts.URL)
		printed := fmt.Sprintf(`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q}`, minio.AccessKey, minio.SecretKey)
		t.Setenv("AWS_CONFIG_FILE", write(t, "config", fmt.Sprintf(`
[profile person]
aws_access_key_id = person
aws_secret_access_key = unknown-to-the-bucket
[profile role]
source_profile = person
role_arn = arn:aws:iam::123456789012:role/cache
[profile program]
credential_process = cat "%s"
[profile garbled]
credential_process = cat "%s"
`, write(t, "keys", printed), write(t, "keys", "Welcome!"+printed))))

		for _, profile := range []string{"role", "program"} {
			t.Setenv("AWS_PROFILE", profile)
			s, err := storage.OpenS3(t.Context(), options)
			testbed.Must(t, err)
			put(t, s, "key", "x")
		}
		if assumed.Load() != 1 {
			t.Errorf("the role was assumed %d times", assumed.Load())
		}
		t.Setenv("AWS_PROFILE", "garbled")
		refused(t, options, "not valid JSON")
	})

	t.Run("a body cut short is an error", func(t *testing.T) {
		bucket := server.Bucket(t)
		s := bucket.Open(t)
		put(t, s, "key", "0123456789")
		bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, r)
			for name, values := range whole.Header() {
				w.Header()[name] = values
			}
			_, _ = w.Write(whole.Body.Bytes()[:5])
		})
		if got, err := get(t.Context(), s, "key"); !errors.Is(err, storage.ErrUnavailable) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
