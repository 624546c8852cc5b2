package migrations

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
)

func (s Service) surveyAll(ctx context.Context, request messages.SurveyRequest) (surveys []messages.Survey, err error) {
	room := s.Hosts.Rehearse()
	if request.Admit {
		room = func(ctx context.Context, balancer messages.LoadBalancer, held bool) error {
			return s.Hosts.Admit(ctx, messages.LoadBalancer{}, balancer, held)
		}
	}
	if err := s.OVN.Refresh(); err != nil {
		return nil, err
	}
	for _, source := range request.Sources {
		survey, err := s.survey(ctx, source, room)
		if err != nil {
			return nil, fmt.Errorf("load balancer %.80s: %w", source.ID, err)
		}
		surveys = append(surveys, survey)
	}
	return surveys, nil
}

// survey only describes the amphorae of one whose migration has begun.
func (s Service) survey(ctx context.Context, source messages.Source, room admit) (messages.Survey, error) {
	e := evidence{Source: source, Migration: s.OVN.Migration(source.ID)}
	if e.Migration.Phase != "" {
		err := s.findAmphorae(ctx, &e)
		return messages.Survey{Migration: e.Migration}, err
	}
	e.Migration = messages.Migration{LoadBalancerID: source.ID, Name: source.Name, ProjectID: source.ProjectID, From: source.Provider, Digest: source.Digest}
	switch err := s.gather(ctx, &e); {
	case errors.Is(err, io.EOF):
		const unreadable = "Octavia cannot describe it, as happens when one of its secrets is deleted or unreadable: " +
			"have the tenant give its listeners and pools new ones"
		return messages.Survey{Migration: e.Migration, Blockers: []string{unreadable}}, nil
	case errors.Is(err, messages.ErrRefused), errors.Is(err, messages.ErrNotFound):
		return messages.Survey{Migration: e.Migration, Blockers: []string{err.Error()}}, nil
	case err != nil:
		return messages.Survey{}, err
	}
	survey := judge(e)
	if len(survey.Blockers) == 0 && e.Migration.FromAmphora() {
		if err := room(ctx, e.Intent.LoadBalancer, e.Migration.Held); err != nil {
			survey.Blockers = append(survey.Blockers, forOperator(err.Error(), e))
		}
	}
	return survey, nil
}

func (s Service) gather(ctx context.Context, e *evidence) error {
	balancer, err := s.DriverAgent.LoadBalancer(ctx, e.Source.ID)
	if err != nil {
		return err
	}
	m := &e.Migration
	if balancer.Provider = messages.ProviderOVNLB; m.FromAmphora() {
		balancer = balancer.ProxiedByDefault()
	}
	if balancer.ZoneName != "" {
		if balancer.Zones, err = s.API.Zones(ctx, balancer.ZoneName); err != nil {
			return err
		}
	}
	e.Intent = intent.Merge(intent.Intent{}, balancer, func(messages.Object) bool { return true })
	if e.Refusals, err = s.Vet(ctx, e.Intent.LoadBalancer); err != nil || !m.FromAmphora() {
		return err
	}
	for _, id := range e.Intent.UnknownSubnets() {
		subnet, err := s.Neutron.Subnet(ctx, id)
		if err != nil {
			return err
		}
		e.Intent = e.Intent.WithSubnet(id, subnet)
	}
	main := balancer.VIPs[0]
	m.VIPPortID, m.NetworkID = main.PortID, e.Intent.Subnets[main.SubnetID].NetworkID
	for _, vip := range balancer.VIPs {
		m.VIPs = append(m.VIPs, vip.Address)
	}
	s.OVN.Read(func(view ovn.View) {
		m.Held = slices.ContainsFunc(balancer.VIPs, func(vip messages.VIP) bool {
			return !slices.ContainsFunc(view.Interfaces(m.NetworkID), func(port observed.RouterPort) bool { return port.Holds(vip.Address) })
		})
		m.Distributed, e.Intent = view.HasDistributedVIP(*m), locate.Members(e.Intent, view)
	})
	if e.Groups, err = s.OVN.GroupsAt(locate.MemberSites(e.Intent)); err != nil {
		return err
	}
	return s.findAmphorae(ctx, e)
}

func (s Service) findAmphorae(ctx context.Context, e *evidence) error {
	m := &e.Migration
	holder, err := s.OVN.VIPHolder(m.VIPPortID)
	if err != nil {
		return err
	}
	e.HolderKnown = slices.ContainsFunc(e.Source.Amphorae, func(a messages.SourceAmphora) bool { return a.Holds || a.PortID == holder })
	// The record must go on naming the amphora that has the open connections, even once a proxy holds the VIP.
	if len(m.Amphorae) > 0 && !e.HolderKnown {
		holder = m.Amphorae[0].PortID
	}
	// A failover starts the standby first, and that one then keeps the VIP.
	rebuilt := len(m.Amphorae) > 0
	m.Amphorae, m.ServerGroupID = nil, e.Source.ServerGroupID
	for _, amphora := range holderFirst(e.Source.Amphorae, holder, rebuilt) {
		ports, err := s.Neutron.PortsOf(ctx, amphora.ComputeID)
		if err != nil {
			return err
		}
		e.Ports = append(e.Ports, ports...)
		i := slices.IndexFunc(ports, func(port messages.Port) bool { return port.ID == amphora.PortID && len(port.FixedIPs) > 0 })
		if i < 0 {
			continue
		}
		m.Amphorae = append(m.Amphorae, messages.Amphora{ID: amphora.ID, ComputeID: amphora.ComputeID, PortID: amphora.PortID, MAC: ports[i].MAC, Address: ports[i].FixedIPs[0].Address})
		if m.GroupID == "" {
			if m.GroupID, err = s.Neutron.AmphoraGroup(ctx, m.LoadBalancerID, ports[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// holderFirst goes by the roles if no amphora has the VIP by its own word or by OVN's.
func holderFirst(amphorae []messages.SourceAmphora, holder string, standbyFirst bool) []messages.SourceAmphora {
	rank := func(a messages.SourceAmphora) int {
		switch {
		case a.Holds:
			return 0
		case a.PortID == holder:
			return 1
		case a.Backup == standbyFirst:
			return 2
		}
		return 3
	}
	return slices.SortedStableFunc(slices.Values(amphorae), func(a, b messages.SourceAmphora) int { return rank(a) - rank(b) })
}
