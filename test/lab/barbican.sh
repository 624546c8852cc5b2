# shellcheck shell=bash
# Barbican, which holds Octavia's certificates in a lab with LAB_BARBICAN=true. Sourced by lab.sh.

BARBICAN=http://127.0.0.1:9311

write_barbican_config() {
    mkdir -p /etc/barbican
    cat >/etc/barbican/barbican.conf <<END
[DEFAULT]
host_href = $BARBICAN
transport_url = fake:/
db_auto_create = true
sql_connection = $(db_url barbican)
[database]
connection = $(db_url barbican)
[simple_crypto_plugin]
kek = $(printf %032d 0 | base64)
$(common octavia)
END
    cat >/etc/barbican/barbican-api-paste.ini <<END
[composite:main]
use = egg:Paste#urlmap
/ = versions
/v1 = api
[app:versions]
paste.app_factory = barbican.api.app:create_version_app
[pipeline:api]
pipeline = authtoken context microversion application
[filter:authtoken]
paste.filter_factory = keystonemiddleware.auth_token:filter_factory
[filter:context]
paste.filter_factory = barbican.api.middleware.context:ContextMiddleware.factory
[filter:microversion]
paste.filter_factory = barbican.api.middleware.microversion:MicroversionMiddleware.factory
[app:application]
paste.app_factory = barbican.api.app:create_main_app
END
}

start_barbican() {
    local TOKEN
    write_barbican_config
    TOKEN=$(token)
    if mariadb --no-defaults -e 'create database barbican character set utf8' 2>/dev/null; then
        register key-manager barbican "$BARBICAN" >/dev/null
        ensure role creator >/dev/null
    fi
    MODULE='barbican.api.app:get_api_wsgi_script()' wsgi barbican 9311
    wait_for barbican api "$BARBICAN/v1/secrets" # It loads its policy now, and fails requests that overlap that.
}
