package report

import (
	"encoding/json"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// matrixJob is one entry of a job matrix. Every field is always there, since a workflow cannot test for one.
type matrixJob struct {
	// Name is a value for --filter that chooses this job's targets and no others.
	Name        string `json:"name"`
	Unit        string `json:"unit"`
	Environment string `json:"environment"`
	Workspace   string `json:"workspace"`
}

// Matrix gives GitHub Actions a job for each chosen target. It is one line, as $GITHUB_OUTPUT wants.
func Matrix(chosen []*estate.Target) ([]byte, error) {
	jobs := []matrixJob{}
	for _, target := range chosen {
		jobs = append(jobs, matrixJob{Name: target.Name, Unit: target.Unit.Name, Environment: target.Environment, Workspace: target.Workspace})
	}
	line, err := json.Marshal(map[string][]matrixJob{"include": jobs})
	return append(line, '\n'), err
}
