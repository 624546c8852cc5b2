package config

import (
	"slices"

	"ovnlb/octavia/config/oslo"
)

var generalOptions = []oslo.Option{
	{Name: "debug", Default: "false"},
	{Name: "config_source"},
}

var agentOptions = []oslo.Option{
	{Name: "status_socket_path", Default: "/var/run/octavia/status.sock"},
	{Name: "get_socket_path", Default: "/var/run/octavia/get.sock"},
	{Name: "enabled_provider_agents"},
}

var ovnOptions = []oslo.Option{
	{Name: "ovn_nb_connection", Lenient: true, Default: "tcp:127.0.0.1:6641"},
	{Name: "ovn_nb_private_key", Lenient: true},
	{Name: "ovn_nb_certificate", Lenient: true},
	{Name: "ovn_nb_ca_cert", Lenient: true},
	{Name: "ovn_sb_connection", Lenient: true, Default: "tcp:127.0.0.1:6642"},
	{Name: "ovn_sb_private_key", Lenient: true},
	{Name: "ovn_sb_certificate", Lenient: true},
	{Name: "ovn_sb_ca_cert", Lenient: true},
	{Name: "ovsdb_connection_timeout", Lenient: true, Default: "180"},
	{Name: "ovsdb_retry_max_interval", Lenient: true, Default: "180"},
	{Name: "ovsdb_probe_interval", Lenient: true, Default: "60000"},
}

var ownOptions = []oslo.Option{
	{Name: "start_daemon", Default: "true"},
	{Name: "state_dir", Lenient: true, Default: "/var/lib/octavia/ovnlb"},
	{Name: "features", Lenient: true},
	{Name: "sweep_interval", Lenient: true, Default: "30"},
	{Name: "pending_grace", Lenient: true, Default: "60"},
	{Name: "settle_time", Lenient: true, Default: "3"},
	{Name: "max_pending_requests", Lenient: true, Default: "10000"},
	{Name: "web_listen", Lenient: true},
	{Name: "web_cert_file", Lenient: true},
	{Name: "web_key_file", Lenient: true},
	{Name: "web_token", Lenient: true, Secret: true},
}

// credentialOptions are those of keystoneauth's plugins, which auth_section moves elsewhere.
var credentialOptions = []oslo.Option{
	{Name: "auth_type", Deprecated: "auth_plugin"},
	{Name: "auth_url"},
	{Name: "user_id"},
	{Name: "username", Deprecated: "user_name"},
	{Name: "password", Secret: true},
	{Name: "user_domain_id"},
	{Name: "user_domain_name"},
	{Name: "project_id", Deprecated: "tenant_id"},
	{Name: "project_name", Deprecated: "tenant_name"},
	{Name: "project_domain_id"},
	{Name: "project_domain_name"},
	{Name: "domain_id"},
	{Name: "domain_name"},
	{Name: "default_domain_id"},
	{Name: "default_domain_name"},
	{Name: "system_scope"},
	{Name: "trust_id"},
	{Name: "token", Secret: true},
	{Name: "application_credential_id"},
	{Name: "application_credential_name"},
	{Name: "application_credential_secret", Secret: true},
}

var serviceOptions = slices.Concat(credentialOptions, []oslo.Option{
	{Name: "auth_section"},
	{Name: "cafile"},
	{Name: "certfile"},
	{Name: "keyfile"},
	{Name: "insecure"},
	{Name: "timeout"},
	{Name: "region_name"},
	{Name: "valid_interfaces"},
	{Name: "service_name"},
	{Name: "endpoint_override"},
})

var neutronOptions = slices.Concat(serviceOptions, []oslo.Option{
	{Name: "endpoint"},
	{Name: "endpoint_type"},
	{Name: "ca_certificates_file"},
})
