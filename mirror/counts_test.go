package mirror

import (
	"net/http"
	"testing"
)

func TestATransferCountsOnceHoweverManyRequestsItTakes(t *testing.T) {
	for name, path := range map[string]string{
		"module":   "/v1/files/modules/registry.opentofu.org/acme/pet/null/1.0.0/module.tar.gz",
		"provider": "/v1/files/providers/registry.opentofu.org/acme/gadget/1.0.0/linux_amd64/default/terraform-provider-gadget_1.0.0_linux_amd64.zip",
	} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t).start()
			for hits := range int64(2) {
				f.do(http.MethodHead, path, "").is(200)
				f.get(path, "Range", "bytes=0-9").is(206)
				f.get(path, "Range", "bytes=10-").is(206)
				if status := decode[serverStatus](f.get("/api/v1/status")); status.Misses != 1 || status.Hits != hits {
					t.Errorf("transfer %d leaves %d misses and %d hits", hits+1, status.Misses, status.Hits)
				}
			}
		})
	}
}
