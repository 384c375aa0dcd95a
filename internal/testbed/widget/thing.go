package main

import (
	"context"
	"errors"
	"maps"
	"os"
	"sync/atomic"
	"time"

	proto "github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// longestHold ends a wait that a failed test never releases.
const longestHold = 2 * time.Minute

func thingSchema() *proto.Schema {
	return &proto.Schema{Block: &proto.SchemaBlock{Attributes: []*proto.SchemaAttribute{
		{Name: "hold", Type: tftypes.String, Optional: true},
		{Name: "id", Type: tftypes.String, Computed: true},
		{Name: "name", Type: tftypes.String, Required: true},
		{Name: "size", Type: tftypes.Number, Optional: true},
	}}}
}

// thing is a resource's attributes, and empty for one that does not exist.
type thing map[string]tftypes.Value

func decode(raw *proto.DynamicValue) (thing, error) {
	value, err := raw.Unmarshal(thingSchema().ValueType())
	if err != nil {
		return nil, err
	}
	var attributes map[string]tftypes.Value
	err = value.As(&attributes)
	return maps.Clone(attributes), err
}

func (t thing) encode() (*proto.DynamicValue, error) {
	kind := thingSchema().ValueType()
	raw, err := proto.NewDynamicValue(kind, tftypes.NewValue(kind, map[string]tftypes.Value(t)))
	return &raw, err
}

func (provider) ValidateResourceConfig(context.Context, *proto.ValidateResourceConfigRequest) (*proto.ValidateResourceConfigResponse, error) {
	return &proto.ValidateResourceConfigResponse{}, nil
}

func (provider) UpgradeResourceState(_ context.Context, r *proto.UpgradeResourceStateRequest) (*proto.UpgradeResourceStateResponse, error) {
	return &proto.UpgradeResourceStateResponse{UpgradedState: &proto.DynamicValue{JSON: r.RawState.JSON}}, nil
}

func (provider) ReadResource(_ context.Context, r *proto.ReadResourceRequest) (*proto.ReadResourceResponse, error) {
	return &proto.ReadResourceResponse{NewState: r.CurrentState}, nil
}

func (provider) ImportResourceState(_ context.Context, r *proto.ImportResourceStateRequest) (*proto.ImportResourceStateResponse, error) {
	id := tftypes.NewValue(tftypes.String, r.ID)
	state, err := thing{"id": id, "name": id, "hold": tftypes.NewValue(tftypes.String, nil), "size": tftypes.NewValue(tftypes.Number, nil)}.encode()
	return &proto.ImportResourceStateResponse{ImportedResources: []*proto.ImportedResource{{TypeName: r.TypeName, State: state}}}, err
}

func (provider) PlanResourceChange(_ context.Context, r *proto.PlanResourceChangeRequest) (*proto.PlanResourceChangeResponse, error) {
	prior, priorErr := decode(r.PriorState)
	next, err := decode(r.ProposedNewState)
	plan := &proto.PlanResourceChangeResponse{PlannedState: r.ProposedNewState}
	if err = errors.Join(priorErr, err); err != nil || len(next) == 0 {
		return plan, err
	}
	if len(prior) > 0 {
		if next["name"].Equal(prior["name"]) {
			return plan, nil
		}
		plan.RequiresReplace = []*tftypes.AttributePath{tftypes.NewAttributePath().WithAttributeName("name")}
	}
	next["id"] = tftypes.NewValue(tftypes.String, tftypes.UnknownValue)
	plan.PlannedState, err = next.encode()
	return plan, err
}

func (provider) ApplyResourceChange(_ context.Context, r *proto.ApplyResourceChangeRequest) (*proto.ApplyResourceChangeResponse, error) {
	next, err := decode(r.PlannedState)
	if err != nil || len(next) == 0 {
		return &proto.ApplyResourceChangeResponse{NewState: r.PlannedState}, err
	}
	var hold string
	if err := next["hold"].As(&hold); err != nil {
		return nil, err
	}
	if hold != "" {
		if err := waitFor(hold); err != nil {
			return nil, err
		}
	}
	next["id"] = next["name"]
	state, err := next.encode()
	return &proto.ApplyResourceChangeResponse{NewState: state}, err
}

// stopping is set once the client has asked the provider to stop.
var stopping atomic.Bool

// waitFor outlasts a request to stop, as a cloud call in progress would.
func waitFor(file string) error {
	if err := os.WriteFile(file+".waiting", nil, 0o644); err != nil {
		return err
	}
	for deadline := time.Now().Add(longestHold); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(file); err == nil {
			return nil
		}
		if stopping.Load() {
			if err := os.WriteFile(file+".stopping", nil, 0o644); err != nil {
				return err
			}
		}
	}
	return errors.New(file + " never appeared")
}
