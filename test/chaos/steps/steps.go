// Package steps lets a test step in before and after each call that a daemon's actors make.
package steps

import (
	"context"
	"errors"
	"net/netip"

	"ovnlb/actors"
	"ovnlb/messages"
	"ovnlb/ovn/lb"
)

// Call names a method of actors.Services.
type Call string

const (
	Commit          Call = "OVN.Commit"
	Refresh         Call = "OVN.Refresh"
	Subnet          Call = "Neutron.Subnet"
	Port            Call = "Neutron.Port"
	PortsNamed      Call = "Neutron.PortsNamed"
	SetPortDevice   Call = "Neutron.SetPortDevice"
	DeletePort      Call = "Neutron.DeletePort"
	EnsureProbePort Call = "Neutron.EnsureProbePort"
	RecomputeFIP    Call = "Neutron.RecomputeFloatingIP"
	Report          Call = "DriverAgent.Report"
	Get             Call = "DriverAgent.LoadBalancer"
	List            Call = "API.List"
	StatusSnapshot  Call = "API.StatusSnapshot"
	Append          Call = "Journal.Append"
	Flag            Call = "Journal.Flag"
)

// Step is the moment before a call, or after one that succeeded.
type Step struct {
	Call  Call
	After bool
	// LoadBalancerID is empty if the call does not tell.
	LoadBalancerID string
}

// Point describes the step without its load balancer.
func (s Step) Point() string {
	if s.After {
		return "after " + string(s.Call)
	}
	return "before " + string(s.Call)
}

// Hook runs on the caller's goroutine, so it can block the actor or kill it with a panic. An error
// prevents the call, or after it takes the place of its reply.
type Hook func(Step) error

// Wrap is for daemon.Options.
func (h Hook) Wrap(s actors.Services) actors.Services {
	return actors.Services{
		OVN: ovn{s.OVN, h}, Neutron: neutron{s.Neutron, h}, DriverAgent: agent{s.DriverAgent, h}, API: api{s.API, h}, Journal: disk{s.Journal, h},
	}
}

func (h Hook) around(call Call, loadBalancerID string, do func() error) error {
	if err := h(Step{call, false, loadBalancerID}); err != nil {
		return errors.Join(err, messages.ErrNotSent)
	}
	if err := do(); err != nil {
		return err
	}
	return h(Step{call, true, loadBalancerID})
}

func fetch[T any](h Hook, call Call, loadBalancerID string, do func() (T, error)) (result T, err error) {
	err = h.around(call, loadBalancerID, func() error {
		result, err = do()
		return err
	})
	if err != nil {
		result = *new(T)
	}
	return result, err
}

type ovn struct {
	actors.OVN
	hook Hook
}

func (o ovn) Commit(plan lb.Plan) error {
	return o.hook.around(Commit, plan.Read.ID, func() error { return o.OVN.Commit(plan) })
}

func (o ovn) Refresh() error { return o.hook.around(Refresh, "", o.OVN.Refresh) }

type neutron struct {
	actors.Neutron
	hook Hook
}

func (n neutron) Subnet(ctx context.Context, id string) (messages.Subnet, error) {
	return fetch(n.hook, Subnet, "", func() (messages.Subnet, error) { return n.Neutron.Subnet(ctx, id) })
}

func (n neutron) Port(ctx context.Context, id string) (messages.Port, error) {
	return fetch(n.hook, Port, "", func() (messages.Port, error) { return n.Neutron.Port(ctx, id) })
}

func (n neutron) PortsNamed(ctx context.Context, names ...string) ([]messages.Port, error) {
	return fetch(n.hook, PortsNamed, "", func() ([]messages.Port, error) { return n.Neutron.PortsNamed(ctx, names...) })
}

func (n neutron) SetPortDevice(ctx context.Context, id, owner, deviceID string) error {
	return n.hook.around(SetPortDevice, "", func() error { return n.Neutron.SetPortDevice(ctx, id, owner, deviceID) })
}

func (n neutron) DeletePort(ctx context.Context, id string) error {
	return n.hook.around(DeletePort, "", func() error { return n.Neutron.DeletePort(ctx, id) })
}

func (n neutron) EnsureProbePort(ctx context.Context, request messages.ProbePortRequest) (netip.Addr, error) {
	return fetch(n.hook, EnsureProbePort, "", func() (netip.Addr, error) { return n.Neutron.EnsureProbePort(ctx, request) })
}

func (n neutron) RecomputeFloatingIP(ctx context.Context, id string) error {
	return n.hook.around(RecomputeFIP, "", func() error { return n.Neutron.RecomputeFloatingIP(ctx, id) })
}

type agent struct {
	actors.DriverAgent
	hook Hook
}

func (a agent) Report(ctx context.Context, statuses messages.Statuses) error {
	var id string
	for object := range statuses {
		if object.Kind == messages.KindLoadBalancer {
			id = object.ID
		}
	}
	return a.hook.around(Report, id, func() error { return a.DriverAgent.Report(ctx, statuses) })
}

func (a agent) LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error) {
	return fetch(a.hook, Get, id, func() (messages.LoadBalancer, error) { return a.DriverAgent.LoadBalancer(ctx, id) })
}

type api struct {
	actors.API
	hook Hook
}

func (a api) List(ctx context.Context, filters map[string]string) ([]messages.StatusSnapshot, error) {
	return fetch(a.hook, List, "", func() ([]messages.StatusSnapshot, error) { return a.API.List(ctx, filters) })
}

func (a api) StatusSnapshot(ctx context.Context, id string) (messages.StatusSnapshot, error) {
	return fetch(a.hook, StatusSnapshot, id, func() (messages.StatusSnapshot, error) { return a.API.StatusSnapshot(ctx, id) })
}

type disk struct {
	actors.Journal
	hook Hook
}

func (d disk) Append(operation messages.Operation) (messages.Request, error) {
	return fetch(d.hook, Append, operation.Head().LoadBalancerID, func() (messages.Request, error) { return d.Journal.Append(operation) })
}

func (d disk) Flag(loadBalancerID string) error {
	return d.hook.around(Flag, loadBalancerID, func() error { return d.Journal.Flag(loadBalancerID) })
}
