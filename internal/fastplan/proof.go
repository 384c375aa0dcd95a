package fastplan

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// proofRevision changes with the checks, so that clients are proved again.
const proofRevision = "1"

// Verdict is what the proof found out about a client.
type Verdict struct {
	// Failure names the check that failed and says how. It is "" for a client that passed.
	Failure string
	// PrintsCrashes says whether the client prints the stack trace of a provider that has panicked.
	PrintsCrashes bool
}

// Prove checks that a call's client behaves behind the proxy as it does without
// it. Every client is checked, whatever its version, and a pass is remembered for
// that program. A failure is remembered for the day, as its cause may pass.
func (p *Planner) Prove(ctx context.Context, call client.Call) (verdict Verdict) {
	passedKey, failedKey := verdictKeys(call.Client)
	record, err := p.Records.Once(ctx, passedKey, func() ([]byte, bool, error) {
		if record, found := p.Records.Get(failedKey); found {
			return record, false, nil
		}
		verdict, err := p.runChecks(ctx, call)
		if err != nil {
			return nil, false, err
		}
		record, err := json.Marshal(verdict)
		if verdict.Failure != "" {
			p.Records.Put(failedKey, record)
		}
		return record, verdict.Failure == "", err
	})
	if err == nil {
		err = json.Unmarshal(record, &verdict)
	}
	if err != nil {
		return Verdict{Failure: "the checks could not be run: " + err.Error()}
	}
	return verdict
}

// RememberedFailure returns the check that a client has failed today, or "". It runs nothing.
func RememberedFailure(folder records.Folder, c *client.Client) string {
	var verdict Verdict
	_, failedKey := verdictKeys(c)
	record, _ := folder.Get(failedKey)
	_ = json.Unmarshal(record, &verdict) // With no record there is no failure.
	return verdict.Failure
}

func verdictKeys(c *client.Client) (passed, failed records.Key) {
	program := fmt.Sprint(proofRevision, " ", c, " ", c.Path)
	if info, err := os.Stat(c.Path); err == nil {
		program += fmt.Sprint(" ", info.Size(), " ", info.ModTime().UnixNano())
	}
	return records.KeyOf("proof", program), records.KeyOf("failed proof", program, time.Now().Format(time.DateOnly))
}
