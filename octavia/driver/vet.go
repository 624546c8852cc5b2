package driver

import (
	"context"
	"errors"

	"ovnlb/messages"
)

// Vet lists what the provider ovnlb would refuse in a load balancer of another, apart from the room for it.
func (d Driver) Vet(ctx context.Context, balancer messages.LoadBalancer) (refusals []string, err error) {
	refusals = d.objections(balancer)
	for _, err := range []error{admitSize(messages.LoadBalancer{}, balancer), d.Rights.Admit(ctx, messages.LoadBalancer{}, balancer)} {
		if refusal, refused := errors.AsType[*messages.Refusal](err); refused {
			refusals = append(refusals, refusal.Error())
		} else if err != nil {
			return nil, err
		}
	}
	return refusals, nil
}
