// Package lbtest lets a test run one load balancer in a small cloud, with no database and no actors.
package lbtest

import (
	"fmt"
	"maps"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// Rig plays the actor and the database for one load balancer.
type Rig struct {
	*Cloud
	State  stored.State
	Tree   messages.Tree
	serial int
}

func (r *Rig) World() observed.World {
	return observed.World{Facts: r.Cloud, Judge: true}
}
func (r *Rig) Stored() stored.Stored { return stored.Decode("lb", r.State.Rows) }

// Converge renders an intent and stores the result.
func (r *Rig) Converge(intent intent.Intent) lb.Plan {
	for _, id := range intent.UnknownSubnets() {
		intent = intent.WithSubnet(id, Subnets[id])
	}
	return r.Store(lb.Render(r.State, r.Stored(), intent, r.World()))
}

func (r *Rig) Store(goal lb.Goal) lb.Plan {
	plan := lb.Diff(r.State, goal)
	identify := func(uuid *string) {
		if *uuid == "" {
			r.serial++
			*uuid = fmt.Sprint("uuid-", r.serial)
		}
	}
	r.State, r.Tree = stored.State{ID: "lb", Rows: slices.Clone(goal.Rows), Filters: goal.Filters, Groups: goal.Groups}, goal.Tree
	r.State.Auxiliary = slices.Clone(goal.Auxiliary)
	for _, rows := range [][]stored.Row{r.State.Rows, r.State.Auxiliary} {
		for i := range rows {
			row := &rows[i]
			identify(&row.UUID)
			row.Checks = slices.Clone(row.Checks)
			for j := range row.Checks {
				identify(&row.Checks[j].UUID)
			}
		}
	}
	return plan
}

func (r *Rig) Apply(request messages.Operation) lb.Plan {
	return r.Converge(intent.Apply(r.Stored().Intent, request))
}
func (r *Rig) Wake() lb.Plan   { return r.Converge(r.Stored().Intent) }
func (r *Rig) Row() stored.Row { return r.State.Rows[0] }

// Auxiliary returns the first auxiliary row with that purpose, or an empty one.
func (r *Rig) Auxiliary(purpose string) *stored.Row {
	for i, row := range r.State.Auxiliary {
		if row.Purpose() == purpose {
			return &r.State.Auxiliary[i]
		}
	}
	return &stored.Row{}
}

func (r *Rig) Status(kind messages.Kind, id string) messages.Operating {
	return r.Tree[messages.Object{Kind: kind, ID: id}]
}

func Create(lb messages.LoadBalancer) *Rig {
	r := &Rig{Cloud: NewCloud()}
	r.Apply(Creation(lb))
	return r
}

// Edited sets keys of the first row. An empty value removes one.
func Edited(state stored.State, keys map[string]string) stored.State {
	state.Rows = slices.Clone(state.Rows)
	state.Rows[0].ExternalIDs = maps.Clone(state.Rows[0].ExternalIDs)
	for key, value := range keys {
		stored.SetKey(state.Rows[0].ExternalIDs, key, value)
	}
	return state
}

// Incumbents is the row that the incumbent of 2026 writes for Monitored(m1, m2).
func Incumbents() *Rig {
	options := map[string]string{"interval": "5", "timeout": "3", "success_count": "2", "failure_count": "3"}
	return &Rig{Cloud: NewCloud(), State: stored.State{ID: "lb", Rows: []stored.Row{{
		UUID: "old", Protocol: messages.TCP, SelectionFields: []string{"ip_dst", "ip_src", "tp_dst", "tp_src"},
		Switches: []string{"neutron-A", "neutron-B"}, Routers: []string{"neutron-R"},
		VIPs:     map[string]string{"10.0.1.100:80": "10.0.2.12:8080,10.0.1.11:8080"},
		Mappings: map[string]string{"10.0.1.11": "vm-a-11:10.0.1.2", "10.0.2.12": "vm-b-12:10.0.2.2"},
		Checks: []stored.Check{{UUID: "check", VIP: "10.0.1.100:80", Options: options, ExternalIDs: map[string]string{
			"octavia:healthmonitor": "hm", "octavia:pool_id": "p", "octavia:vip": "10.0.1.100",
		}}},
		ExternalIDs: map[string]string{
			"enabled": "True", "neutron:vip": "10.0.1.100", "neutron:vip_port_id": "vip",
			"listener_l": "80:pool_p", "pool_p": "member_m2_10.0.2.12:8080_b,member_m1_10.0.1.11:8080_a",
			"ls_refs": `{"neutron-A": 2, "neutron-B": 1}`, "lr_ref": "neutron-R",
			"neutron:member_status": `{"m2": "ONLINE", "m1": "ONLINE"}`, "octavia:healthmonitors": `["hm"]`,
		},
	}}}}
}
