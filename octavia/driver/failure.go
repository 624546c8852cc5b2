package driver

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"ovnlb/messages"
	"ovnlb/messages/httpjson"
)

// The results of a driver call. A tenant can put a refused call right, but not a failed one.
const (
	resultAccepted = "accepted"
	resultRefused  = "refused"
	resultFailed   = "failed"
)

const (
	adviceOnOutage = "the OVN provider cannot take this request at the moment. " +
		"Try again in a few minutes, and tell your cloud's operator if it still fails"
	adviceOnMissing = "the OVN provider cannot find something that this request refers to. " +
		"Check that it still exists, and tell your cloud's operator if it does"
)

// NewCallCounter registers the metric that a Driver counts its calls in.
func NewCallCounter(registry prometheus.Registerer) *prometheus.CounterVec {
	calls := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "ovnlb_driver_calls_total",
		Help: "Calls from octavia-api: accepted, refused for what the tenant asked, or failed for another reason.",
	}, []string{"result"})
	for _, result := range []string{resultAccepted, resultRefused, resultFailed} {
		calls.WithLabelValues(result) // Prometheus only sees the first increase of a series that exists.
	}
	return calls
}

// tenantsMistake is an error that may be caused by what the tenant asked for, such as a taken address.
type tenantsMistake interface {
	error
	// ForTenant returns words that a tenant may read, or "" if the request was not at fault.
	ForTenant() string
}

// forTenant turns an error into the answer to a call. Octavia shows the message to the tenant, so it
// holds only text that was written for one. Any other text may name internal addresses, paths and
// options, and goes into the detail, which Octavia only logs.
func forTenant(err error) (answer *messages.Refusal, result string) {
	if refusal, ok := errors.AsType[*messages.Refusal](err); ok {
		return refusal, resultRefused
	}
	answer = &messages.Refusal{Kind: httpjson.KindOf(err), Message: adviceOnOutage, Detail: err.Error()}
	if mistake, ok := errors.AsType[tenantsMistake](err); ok && mistake.ForTenant() != "" {
		answer.Message = mistake.ForTenant()
		return answer, resultRefused
	}
	if errors.Is(err, messages.ErrNotFound) {
		answer.Message = adviceOnMissing
	}
	return answer, resultFailed
}
