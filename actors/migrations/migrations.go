// Package migrations is the daemon's side of `ovnlb migrate`. It keeps the records, and does what a phase needs of
// OVN and Neutron. The command decides when, and alone has Octavia's database.
package migrations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"ovnlb/messages"
	"ovnlb/messages/httpjson"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

type OVN interface {
	Read(func(ovn.View))
	Refresh() error
	Migration(loadBalancerID string) messages.Migration
	RecordMigration(loadBalancerID string, change messages.RecordRequest) error
	Divert(messages.Migration) error
	VIPHolder(vipPortID string) (string, error)
	GroupsAt([]locate.Site) (map[locate.Site]observed.SecurityGroups, error)
}

type Neutron interface {
	Subnet(ctx context.Context, id string) (messages.Subnet, error)
	Port(ctx context.Context, id string) (messages.Port, error)
	PortsOf(ctx context.Context, computeID string) ([]messages.Port, error)
	DeleteAmphoraPorts(context.Context, []messages.Amphora) error
	MarkProxied(ctx context.Context, portID string) error
	UnmarkProxied(ctx context.Context, portID string) error
	AdoptVIPPort(context.Context, messages.Port) error
	AmphoraGroup(ctx context.Context, loadBalancerID string, port messages.Port) (string, error)
	DeleteAmphoraGroup(ctx context.Context, id string) error
}

type admit = func(ctx context.Context, balancer messages.LoadBalancer, held bool) error

// Service has no state of its own, so any daemon can serve any step.
type Service struct {
	OVN         OVN
	Neutron     Neutron
	DriverAgent interface {
		LoadBalancer(ctx context.Context, id string) (messages.LoadBalancer, error)
	}
	API interface {
		Zones(ctx context.Context, name string) ([]string, error)
		FailOver(ctx context.Context, id string) error
	}
	Balancers interface {
		SyncMigrating(ctx context.Context, id string, remove bool) messages.SyncResult
	}
	Hosts interface {
		Admit(ctx context.Context, before, after messages.LoadBalancer, held bool) error
		Rehearse() admit
	}
	Vet func(context.Context, messages.LoadBalancer) ([]string, error)
}

// Register adds the routes that the command uses. None may be served on TCP.
func (s Service) Register(mux *http.ServeMux) {
	route(mux, "survey", func(ctx context.Context, _ string, r messages.SurveyRequest) (any, error) { return s.surveyAll(ctx, r) })
	route(mux, "{id}/record", func(_ context.Context, id string, r messages.RecordRequest) (any, error) {
		return r.New, s.OVN.RecordMigration(id, r)
	})
	route(mux, "{id}/standing", func(_ context.Context, id string, _ struct{}) (_ any, err error) {
		var standing messages.Standing
		if err = s.OVN.Refresh(); err == nil {
			s.OVN.Read(func(view ovn.View) { standing = standingOf(id, view) })
		}
		return standing, err
	})
	for name, act := range map[string]func(context.Context, messages.Migration) error{
		"apply": s.apply, "clear": s.clear,
		"failover": func(ctx context.Context, m messages.Migration) error { return s.API.FailOver(ctx, m.LoadBalancerID) },
	} {
		route(mux, "{id}/"+name, func(ctx context.Context, id string, _ struct{}) (any, error) {
			m := s.OVN.Migration(id)
			if m.Phase == "" {
				return nil, fmt.Errorf("a migration of %.80q was %w", id, messages.ErrNotFound)
			}
			return m, act(ctx, m)
		})
	}
}

func route[T any](mux *http.ServeMux, path string, serve func(ctx context.Context, id string, body T) (any, error)) {
	mux.HandleFunc("POST /v1/migrations/"+path, func(w http.ResponseWriter, request *http.Request) {
		var body T
		var answer any
		err := httpjson.Read(w, request, &body)
		if err == nil {
			answer, err = serve(request.Context(), request.PathValue("id"), body)
		}
		if err != nil {
			httpjson.WriteError(w, err)
			return
		}
		httpjson.Write(w, http.StatusOK, answer)
	})
}

// apply returns once OVN has what the phase needs. It can be repeated.
func (s Service) apply(ctx context.Context, m messages.Migration) (err error) {
	withdraws := m.FromAmphora() && m.Phase == messages.Withdrawing
	switch {
	case withdraws:
		err = s.Neutron.UnmarkProxied(ctx, m.VIPPortID)
	case m.FromAmphora() && m.Phase == messages.Preparing:
		err = s.Neutron.MarkProxied(ctx, m.VIPPortID)
	}
	if err = cmp.Or(err, s.OVN.Divert(m)); err != nil {
		return err
	}
	switch result := s.Balancers.SyncMigrating(ctx, m.LoadBalancerID, withdraws); result.Outcome {
	case messages.SyncFailed:
		return errors.New(result.Error)
	case messages.SyncBusy:
		return errors.New("the daemon has had no time for the load balancer")
	default:
		return nil
	}
}

// amphoraOwner is the device owner of the ports that Octavia makes.
const amphoraOwner = "Octavia"

// clear removes what the amphorae have in Neutron. The VIP's port comes first: once it has lost its last virtual
// parent, OVN would answer ARP for a port of that owner.
func (s Service) clear(ctx context.Context, m messages.Migration) error {
	if m.Phase != messages.Finishing {
		return messages.Invalid("the migration is not being finished")
	}
	if err := s.adoptVIPPort(ctx, m); err != nil && !errors.Is(err, messages.ErrNotFound) {
		return err
	}
	if err := s.Neutron.DeleteAmphoraPorts(ctx, m.Amphorae); err != nil || m.GroupID == "" {
		return err
	}
	return s.Neutron.DeleteAmphoraGroup(ctx, m.GroupID)
}

// adoptVIPPort leaves the name and the owner of a port that the tenant has made.
func (s Service) adoptVIPPort(ctx context.Context, m messages.Migration) error {
	if m.VIPPortID == "" {
		return nil
	}
	port, err := s.Neutron.Port(ctx, m.VIPPortID)
	if err != nil {
		return err
	}
	port.GroupIDs = slices.DeleteFunc(port.GroupIDs, func(id string) bool { return id == m.GroupID })
	if port.DeviceOwner == amphoraOwner && port.DeviceID == messages.VIPDeviceID(m.LoadBalancerID) {
		port.Name, port.DeviceOwner = messages.VIPPortName(m.LoadBalancerID, 0), ""
		s.OVN.Read(func(view ovn.View) {
			if view.OwnedVIPPortsWork() {
				port.DeviceOwner = messages.VIPOwner
			}
		})
	}
	return s.Neutron.AdoptVIPPort(ctx, port)
}
