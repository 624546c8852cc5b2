package chaos

import (
	"context"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/actors"
	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
)

// safeguard is something that the daemon is only correct with. Each is removed from outside.
type safeguard string

const (
	guard        safeguard = "guard"
	journalWrite safeguard = "journal write"
	barrier      safeguard = "barrier"
	confirmation safeguard = "confirmation"
)

func (s safeguard) removeFrom(services actors.Services) actors.Services {
	switch s {
	case journalWrite:
		services.Journal = forgetful{services.Journal}
	case barrier:
		services.DriverAgent = hasty{services.DriverAgent}
	}
	return services
}

// markAllUnconfirmed makes the rows look as if nothing had ever served, which is all that a daemon goes by.
func (r *round) markAllUnconfirmed() {
	for _, row := range r.cloud.Balancers() {
		mark := ovsdb.Mutation{"external_ids", "insert", ovsdb.Map{"ovnlb:unconfirmed": row.Name + "=added"}}
		r.cloud.NB.Commit(ovsdb.Mutate("Load_Balancer", ovsdb.Is(row.UUID), mark))
	}
}

// forgetful accepts requests without storing them.
type forgetful struct{ actors.Journal }

func (forgetful) Append(operation messages.Operation) (messages.Request, error) {
	now := time.Now()
	return messages.Request{Sequence: uint64(now.UnixNano()), Accepted: now, Operation: operation}, nil
}

// hasty does not send a status that holds only a load balancer's operating status.
type hasty struct{ actors.DriverAgent }

func (h hasty) Report(ctx context.Context, statuses messages.Statuses) error {
	for object, status := range statuses {
		if object.Kind != messages.KindLoadBalancer || status.Provisioning != "" {
			return h.DriverAgent.Report(ctx, statuses)
		}
	}
	return nil
}

// dropGuards copies OVSDB messages, with a comment in place of each wait operation.
func dropGuards(to io.Writer, from io.Reader) {
	for in := jsontext.NewDecoder(from); ; {
		var message map[string]any
		if json.UnmarshalDecode(in, &message) != nil {
			return
		}
		parameters, _ := message["params"].([]any)
		for i, parameter := range parameters {
			if operation, _ := parameter.(map[string]any); operation["op"] == "wait" {
				parameters[i] = map[string]any{"op": "comment", "comment": "a guard was here"}
			}
		}
		if json.MarshalWrite(to, message) != nil {
			return
		}
	}
}
