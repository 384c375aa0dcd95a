//go:build linux && aws

package fastplan

import (
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// TestInvisibleWithTheAWSProvider takes minutes, so only "make compare-aws" runs it.
func TestInvisibleWithTheAWSProvider(t *testing.T) {
	bed := testbed.New(t)
	testbed.Must(t, bed.Registry.Publish(standin.Provider{Address: "hashicorp/aws", Version: "6.46.0", Program: testbed.AWSProvider(t), Protocols: []string{"5.0"}}))
	eachNewestClient(t, func(t *testing.T, client testbed.Client, bucket *minio.Bucket) {
		bed.Shell = bed.With(bucket.Env()...).With("AWS_ENDPOINT_URL=" + bucket.Options().Endpoint)
		base := testbed.Requires("hashicorp/aws") + s3Backend(bucket) + testbed.AWSProviderBlock("", "us-east-1") + testbed.AWSProviderBlock("west", "us-east-1")
		object := func(content string) string {
			return `resource "aws_s3_object" "note" {
  provider = aws.west
  bucket   = "` + bucket.Name + `"
  key      = provider::aws::trim_iam_role_path("arn:aws:iam::111122223333:role/path/note")
  content  = "` + content + `"
}
`
		}
		const copied = `resource "aws_s3_object_copy" "copy" {
  bucket = aws_s3_object.note.bucket
  key    = "copy"
  source = "${aws_s3_object.note.bucket}/${aws_s3_object.note.key}"
}
`
		u := newUnit(t, bed, client, base+object("first")+copied)
		wantText(t, u.samePlan(fast), 2, "2 to add")
		u.Write("main.tf", base+object("second"))
		wantText(t, u.samePlan(fastAgain), 2, "1 to change, 1 to destroy")
		u.Write("main.tf", base+`resource "aws_s3_objekt" "note" {}`)
		wantText(t, u.same(fast, "validate"), 1, "Did you mean", `"aws_s3_object"`)
	})
}
