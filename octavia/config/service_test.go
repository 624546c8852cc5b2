package config

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const serviceAuth = `
[service_auth]
auth_plugin = password
auth_url = https://keystone.example
user_name = octavia
password = shared
tenant_name = service
default_domain_id = default
cafile = /keystone-ca.pem
region_name = One
endpoint_override = https://octavia.example
timeout = 7
`

func TestZedStyleFile(t *testing.T) {
	c := mustLoad(t, serviceAuth+`
[neutron]
endpoint_type = internalURL
ca_certificates_file = /neutron-ca.pem
region_name = Two
insecure = true
`)
	assert.Equal(t, Credentials{
		AuthType: "password", AuthURL: "https://keystone.example", User: Ref{Name: "octavia"}, Password: "shared",
		Project: Ref{Name: "service"}, UserDomain: Ref{ID: "default"}, ProjectDomain: Ref{ID: "default"},
	}, c.Octavia.Credentials)
	assert.Equal(t, []string{"internal", "public"}, c.Octavia.Interfaces)
	assert.Equal(t, "https://octavia.example", c.Octavia.EndpointOverride)
	assert.False(t, c.Octavia.Insecure)

	n := c.Neutron
	assert.Equal(t, "service_auth", n.Section)
	assert.Equal(t, c.Octavia.Credentials, n.Credentials)
	assert.Equal(t, []string{"internal"}, n.Interfaces)
	assert.Equal(t, "Two", n.Region)
	assert.Equal(t, []string{"/neutron-ca.pem", "/keystone-ca.pem"}, n.CAFiles)
	assert.False(t, n.SystemCAs)
	assert.Equal(t, 7*time.Second, n.Timeout)
	assert.True(t, n.Insecure)
	assert.Empty(t, n.EndpointOverride, "Octavia's address is not Neutron's")
	assert.Equal(t, "[neutron] endpoint_type", n.Origin("valid_interfaces"))
	assert.Equal(t, "[neutron] endpoint_override", n.Origin("endpoint_override"))
	assert.Equal(t, "[service_auth] password", n.Origin("password"))
}

func TestNeutronWithItsOwnLoginInheritsOnlyTheAuthType(t *testing.T) {
	n := mustLoad(t, serviceAuth+`
[neutron]
auth_url = https://other.example
user_id = 42
password = own
valid_interfaces = admin, internal
endpoint_type = publicURL
endpoint = https://old.example
endpoint_override = https://new.example
`).Neutron
	n.origins = nil
	assert.Equal(t, Service{
		Section: "neutron",
		Credentials: Credentials{AuthType: "password", AuthURL: "https://other.example", User: Ref{ID: "42"},
			Password: "own"},
		Interfaces:       []string{"admin", "internal"},
		EndpointOverride: "https://new.example",
		SystemCAs:        true,
		Timeout:          time.Minute,
	}, n)
}

func TestNeutronWithoutAuthURLInheritsEachMissingOption(t *testing.T) {
	n := mustLoad(t, serviceAuth+"[neutron]\nusername = neutron\npassword = own\n").Neutron
	assert.Equal(t, "neutron", n.Section)
	assert.Equal(t, Ref{Name: "neutron"}, n.User)
	assert.Equal(t, "own", string(n.Password))
	assert.Equal(t, "One", n.Region)
	assert.Equal(t, "[service_auth] auth_url", n.Origin("auth_url"))
}

func TestAuthSectionMovesOnlyTheCredentials(t *testing.T) {
	c := mustLoad(t, serviceAuth+`auth_section = Shared
[shared]
auth_type = v3applicationcredential
application_credential_id = 7
application_credential_secret = s
region_name = Elsewhere
`)
	for _, service := range []Service{c.Octavia, c.Neutron} {
		assert.Equal(t, "shared", service.Section)
		assert.Equal(t, "One", service.Region)
		assert.Equal(t, Credentials{
			AuthType: "v3applicationcredential", ApplicationCredential: Ref{ID: "7"}, ApplicationCredentialSecret: "s",
		}, service.Credentials)
	}
}
