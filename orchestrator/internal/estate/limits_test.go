package estate

import (
	"strings"
	"testing"
)

func TestAFileTooLargeToParseIsNotTakenToReadNoState(t *testing.T) {
	const unit = "terraform {\n  backend \"local\" {}\n}\n"
	deep := "locals {\n  a = " + strings.Repeat("[", 2000) + strings.Repeat("]", 2000) + "\n}\n"
	e := files{"app/main.tf": unit + `module "m" { source = "../m" }`, "m/deep.tf": deep, "net/main.tf": unit}.loadWith(t, "", "")
	if got := traced(e); strings.Count(got, "is unknown") != 1 || !strings.Contains(got, "limit of 1,000 levels") {
		t.Errorf("got %q", got)
	}
}
