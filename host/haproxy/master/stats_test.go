package master

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/host/haproxy"
	"ovnlb/messages"
)

func TestACheckUnderWayMakesUpNoStatusCode(t *testing.T) {
	row := map[string]string{
		"pxname": "pool", "svname": "member", "type": "2", "status": "DOWN", "check_status": "* L7STS", "check_code": "0",
	}
	stats := Stats{Servers: map[haproxy.ServerKey]Server{}}

	stats.add(func(name string) string { return row[name] })

	assert.Equal(t, Server{Down: true, Outcome: messages.ProbeFailing}, stats.Servers[haproxy.ServerKey{Backend: "pool", MemberID: "member"}])
}
