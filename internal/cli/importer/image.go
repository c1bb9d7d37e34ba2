package importer

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// dataImage says where a well-known image keeps its data. Import asks no registry, so it has to know.
type dataImage struct {
	names string
	data  string
	// others are its other VOLUMEs, in any of its versions.
	others []string
	// variable, if the service sets it, names another folder for data.
	variable string
	// settings are variables that have to name data, since it would keep some of that elsewhere.
	settings []string
}

const (
	postgresHome = "/var/lib/postgresql"
	postgresData = postgresHome + "/data"
)

var dataImages = []dataImage{
	// Its folder depends on its version.
	{
		names: "postgres postgresql postgis pgvector timescaledb pgvecto-rs pgvectors paradedb citus pgrouting",
		data:  postgresHome,
	},
	{names: "timescaledb-ha", data: "/home/postgres/pgdata"},
	{names: "mysql mariadb", data: "/var/lib/mysql"},
	{names: "percona percona-xtradb-cluster", data: "/var/lib/mysql", others: []string{"/var/log/mysql"}},
	{names: "mssql azure-sql-edge", data: "/var/opt/mssql"},
	{names: "cockroach", data: "/cockroach/cockroach-data"},
	{names: "mongo mongodb", data: "/data/db", others: []string{"/data/configdb"}},
	{names: "redis redis-stack valkey keydb dragonfly", data: "/data"},
	{names: "cassandra", data: "/var/lib/cassandra"},
	{names: "scylla", data: "/var/lib/scylla"},
	{names: "clickhouse", data: "/var/lib/clickhouse"},
	{names: "couchdb", data: "/opt/couchdb/data"},
	{names: "couchbase", data: "/opt/couchbase/var"},
	{names: "arangodb", data: "/var/lib/arangodb3", others: []string{"/var/lib/arangodb3-apps"}},
	{names: "rethinkdb crate", data: "/data"},
	{names: "neo4j", data: "/data", others: []string{"/logs"}},
	{names: "influxdb", data: "/var/lib/influxdb2", others: []string{"/etc/influxdb2"}},
	{names: "questdb", data: "/var/lib/questdb"},
	{names: "prometheus", data: "/prometheus"},
	{names: "alertmanager", data: "/alertmanager"},
	{names: "victoria-metrics", data: "/victoria-metrics-data"},
	{names: "loki", data: "/loki"},
	{names: "grafana", data: "/var/lib/grafana"},

	{names: "elasticsearch", data: "/usr/share/elasticsearch/data"},
	{names: "opensearch", data: "/usr/share/opensearch/data"},
	{names: "solr", data: "/var/solr"},
	{names: "meilisearch", data: "/meili_data"},
	{names: "typesense", data: "/data"},
	{names: "qdrant", data: "/qdrant/storage"},
	{
		names:    "weaviate",
		data:     "/var/lib/weaviate",
		variable: "PERSISTENCE_DATA_PATH",
		settings: []string{"PERSISTENCE_DATA_PATH"},
	},

	{names: "rabbitmq", data: "/var/lib/rabbitmq"},
	{
		names:    "kafka kafka-native confluent-local",
		data:     "/var/lib/kafka/data",
		others:   []string{"/etc/kafka/secrets", "/mnt/shared/config"},
		variable: "KAFKA_LOG_DIRS",
		settings: []string{"KAFKA_LOG_DIRS"},
	},
	{names: "redpanda", data: "/var/lib/redpanda/data"},
	{names: "zookeeper", data: "/data", others: []string{"/datalog", "/logs"}, settings: []string{"ZOO_DATA_LOG_DIR"}},
	{names: "cp-zookeeper", data: "/var/lib/zookeeper", others: []string{"/etc/zookeeper/secrets"}},
	{names: "mosquitto", data: "/mosquitto/data", others: []string{"/mosquitto/log"}},
	{names: "emqx", data: "/opt/emqx/data", others: []string{"/opt/emqx/log"}},
	{names: "activemq-artemis", data: "/var/lib/artemis-instance"},
	{names: "pulsar", data: "/pulsar/data"},

	{names: "minio", data: "/data"},
	{names: "consul", data: "/consul/data"},
	{names: "vault", data: "/vault/file", others: []string{"/vault/logs"}},
	{names: "registry", data: "/var/lib/registry"},
	{names: "gitea forgejo portainer", data: "/data"},
	{names: "caddy", data: "/data", others: []string{"/config"}},
	{names: "wordpress nextcloud joomla matomo", data: "/var/www/html"},
	{names: "ghost", data: "/var/lib/ghost/content"},
	{names: "jenkins", data: "/var/jenkins_home"},
	{names: "pgadmin4", data: "/var/lib/pgadmin"},
	{names: "n8n", data: "/home/node/.n8n"},
	{names: "uptime-kuma", data: "/app/data"},
}

// bitnamiOthers has the VOLUMEs that Bitnami's images have outside /bitnami.
var bitnamiOthers = map[string][]string{
	"postgresql": {"/docker-entrypoint-initdb.d", "/docker-entrypoint-preinitdb.d"},
	"minio":      {"/certs"},
}

var dataImageByName = func() map[string]dataImage {
	byName := map[string]dataImage{}
	for _, image := range dataImages {
		for name := range strings.FieldsSeq(image.names) {
			byName[name] = image
		}
	}
	return byName
}()

// edition is what vendors add to a product's name.
var edition = regexp.MustCompile(
	`(-(server|community|enterprise|oss|ce|ee|alpine|debian|ubi\d*|el\d|c\d+s|(centos|rhel)\d|v?[\d.]+))+$`)

// splitImage returns an image's repository and its tag, without any digest.
func splitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(strings.ToLower(image), "@")
	folder, name := path.Split(image)
	name, tag, _ = strings.Cut(name, ":")
	return folder + name, tag
}

// SameRepository reports whether two images differ at most in their tags and digests.
func SameRepository(a, b string) bool {
	a, _ = splitImage(a)
	b, _ = splitImage(b)
	return a == b
}

// productNames lists what an image may be, the most exact first: cp-kafka and then kafka, but never the postgres of
// postgres-exporter.
func productNames(image string) []string {
	repository, _ := splitImage(image)
	name := path.Base(repository)
	if name == "server" {
		name = path.Base(path.Dir(repository))
	}
	var names []string
	for more := true; more; {
		names = append(names, edition.ReplaceAllString(name, ""))
		_, name, more = strings.Cut(name, "-")
	}
	return names
}

// dataImageOf returns what is known of an image that keeps data.
func dataImageOf(image string) (_ dataImage, known bool) {
	names := productNames(image)
	// Many a product has a registry, such as Kafka's schema-registry.
	i := slices.IndexFunc(names, func(name string) bool {
		return dataImageByName[name].data != "" && (name != "registry" || len(names) == 1)
	})
	if i < 0 {
		return dataImage{}, false
	}
	found := dataImageByName[names[i]]
	repository, tag := splitImage(image)
	switch {
	case strings.Contains(repository, "bitnami"):
		return dataImage{data: "/bitnami/" + names[i], others: bitnamiOthers[names[i]]}, true
	case names[i] == "influxdb" && strings.HasPrefix(tag, "1"):
		return dataImage{data: "/var/lib/influxdb"}, true
	case names[i] == "influxdb" && (strings.HasPrefix(tag, "3") || tag == "core" || tag == "enterprise"):
		return dataImage{data: "/var/lib/influxdb3"}, true
	case names[i] == "gitea" && strings.Contains(tag, "rootless"):
		return dataImage{data: "/var/lib/gitea", others: []string{"/etc/gitea"}}, true
	case found.data == postgresHome:
		found = postgresImage(names[i], repository, tag)
		found.variable = "PGDATA"
	}
	return found, true
}

var (
	postgresTag      = regexp.MustCompile(`^(\d+)`)
	withPostgresTag  = regexp.MustCompile(`(?:^|-)pg(\d+)`)
	redHatRepository = regexp.MustCompile(`(^|/)(sclorg|rhel\d+|rhscl|centos)/`)
)

// postgresImage goes by the version, since the VOLUME moved up by one folder with 18. Without a version, data is
// postgresHome and others has both, and the image itself is left to say which it is.
func postgresImage(name, repository, tag string) dataImage {
	match := withPostgresTag.FindStringSubmatch(tag)
	if match == nil && strings.HasPrefix(name, "postg") {
		match = postgresTag.FindStringSubmatch(tag)
	}
	if redHatRepository.MatchString(repository) {
		return dataImage{data: "/var/lib/pgsql/data"}
	}
	if match == nil {
		return dataImage{data: postgresHome, others: []string{postgresData}}
	}
	const moved = 18
	if major, _ := strconv.Atoi(match[1]); major < moved {
		return dataImage{data: postgresData}
	}
	return dataImage{data: postgresHome}
}

// unversioned reports whether only the image itself knows where its data is.
func (d dataImage) unversioned() bool { return slices.Contains(d.others, postgresData) }
