package proof

import (
	"context"
	"strings"
)

const oneVariable = "variable \"name\" {}\noutput \"name\" {\n  value = var.name\n}\n"

// getWithVariables asks "get", since every release's init accepts -var, and the
// older ones ignore it.
func getWithVariables(ctx context.Context, t *trial) error {
	err := t.alone(ctx, files{"main.tf": oneVariable}, "get", "-var=name=x")
	if err != nil && !t.ran.lacksFlag() {
		return err
	}
	t.quirks.InitTakesVariables = err == nil
	return nil
}

// applyWithVariables applies a plan that has an output and no resource.
func applyWithVariables(ctx context.Context, t *trial) error {
	if err := t.alone(ctx, files{"main.tf": oneVariable}, "plan", "-var=name=x", "-out=saved"); err != nil {
		return err
	}
	err := t.alone(ctx, nil, "apply", "-var=name=x", "saved")
	if err != nil && !strings.Contains(t.ran.output(), "Can't set variables when applying a saved plan") {
		return err
	}
	t.quirks.SavedPlanTakesVariables = err == nil
	return nil
}
