package link

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func TestStandInsThatDoNotFitAreDroppedWhole(t *testing.T) {
	large := &messages.Policy{ID: "p", URL: strings.Repeat("x", maxStandInBytes/2)}
	rejection := messages.Rejection{Object: messages.Object{ID: "p"}, StandIn: large}

	kept := bounded(messages.ProxyState{Rejected: []messages.Rejection{rejection, rejection}}).Rejected

	assert.Equal(t, []messages.Rejection{rejection, {Object: rejection.Object}}, kept)
}
