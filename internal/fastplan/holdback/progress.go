package holdback

import (
	"bytes"
	"encoding/json"
	"regexp"

	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// step is what a line of progress reports, without the time that it took:
// "aws_vpc.main: Refreshing state".
type step string

// progressPattern matches the lines that a client prints while it plans. The
// last form is the first message under -json.
var progressPattern = regexp.MustCompile(`^(?:\S.*?: (?:Refreshing state|Refreshing|Reading|Preparing import|Opening|Renewing|Closing|Still \w+)\.\.\.` +
	`|\S.*?: (?:Refresh|Read|Open|Opening|Renew|Renewing|Renewal|Close|Closing) complete` +
	`|(?:Acquiring|Releasing) state lock\.` +
	`|(?:Terraform|OpenTofu) \d\S+$)`)

// resultPattern matches the first line of a plan, a diagnostic or a question.
var resultPattern = regexp.MustCompile(`^(?:[╷{]|Error: |Warning: |Note: |Success!|No changes\.|Changes to Outputs|Planning failed|(?:Terraform|OpenTofu) |var\.|provider\.)`)

// progress recognises a whole line of progress, as text or under -json.
func progress(line []byte) (_ step, is bool) {
	line, whole := bytes.CutSuffix(line, []byte("\n"))
	if !whole {
		return "", false
	}
	text := transcript.Plain(string(line))
	if bytes.HasPrefix(line, []byte("{")) {
		var event struct {
			Message string `json:"@message"`
			Type    string `json:"type"`
		}
		if json.Unmarshal(line, &event) != nil || event.Type == "diagnostic" {
			return "", false
		}
		text = event.Message
	}
	found := progressPattern.FindString(text)
	return step(found), found != ""
}
