package reports

import (
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/messages"
)

func TestALargeFirstReportComesInPartsThatSayWhenItIsWhole(t *testing.T) {
	const count = 2*entriesPerReport + 1
	r := New()
	for i := range count {
		r.SetMember(messages.ProbeResult{ProberID: "port", MemberID: fmt.Sprint(i), State: messages.ProbePassing})
	}
	var hellos, results, largest int

	r.Stream(t.Context(), messages.Hello{}, func(report messages.AgentReport) error {
		if results, largest = results+len(report.Results), max(largest, len(report.Results)); report.Hello != nil {
			hellos++
		}
		if !report.More {
			return io.EOF
		}
		return nil
	})

	assert.Equal(t, []int{1, count, entriesPerReport}, []int{hellos, results, largest})
}

func TestWhatIsWithdrawnIsForgotten(t *testing.T) {
	r := New()
	for _, listenerID := range []string{"deleted", "kept"} {
		r.SetTraffic(messages.Traffic{ProxyID: "p", ListenerID: listenerID, Epoch: "1"})
	}
	r.SetMember(messages.ProbeResult{ProberID: "p", MemberID: "m", State: messages.ProbePassing})

	r.SetTraffic(messages.Traffic{ProxyID: "p", ListenerID: "deleted"})
	assert.Len(t, r.traffic["p"], 1)
	r.SetProxy(messages.ProxyState{ID: "p", Removed: true})
	assert.Equal(t, New(), r)
}
