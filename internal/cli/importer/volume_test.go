package importer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/core/model"
)

func TestWellKnownImagesKeepTheirDataAndPassApplysCheck(t *testing.T) {
	inFolder(t, nil)
	const pg, waited = "/var/lib/postgresql", "\nb: {image: b, depends_on: {a: {condition: " +
		"service_completed_successfully}}}"
	for _, c := range []struct{ service, declared, want string }{
		{"{image: postgres}", pg + "/data", pg + "/data"},
		{"{image: postgres}", pg, pg},
		{"{image: '127.0.0.1:5000/library/postgres:15-alpine'}", pg + "/data", pg + "/data"},
		{"{image: 'postgres:18@sha256:" + strings.Repeat("a", 64) + "'}", pg, pg},
		{"{image: 'postgres:18', volumes: ['./d:" + pg + "/data']}", pg, pg},
		{"{image: 'postgres:16', environment: [PGDATA=/pg/main]}", pg + "/data", "/pg/main"},
		{"{image: 'postgres:16', volumes: ['./backups:/backups']}", pg + "/data", pg + "/data"},
		{"{image: 'postgres:16', volumes: [" + pg + "/data]}", pg + "/data", pg + "/data"},
		{"{image: 'postgres:16', tmpfs: ['" + pg + "/data:size=1g']}", pg + "/data", ""},
		{"{image: postgres, command: [psql]}" + waited, pg, ""},
		{"{image: 'pgvector/pgvector:pg16'}", pg + "/data", pg + "/data"},
		{"{image: acme/shop-postgres}", pg + "/data", pg + "/data"},
		{"{image: bitnami/postgresql}",
			"/bitnami/postgresql /docker-entrypoint-initdb.d /docker-entrypoint-preinitdb.d", "/bitnami/postgresql"},
		{"{image: 'docker.elastic.co/elasticsearch/elasticsearch-oss:7.10.2'}", "", "/usr/share/elasticsearch/data"},
		{"{image: mongo}", "/data/db /data/configdb", "/data/db"},
		{"{image: mongo, volumes: ['./d:/data']}", "/data/db /data/configdb", "/data"},
		{"{image: mysql/mysql-server}", "/var/lib/mysql", "/var/lib/mysql"},
		{"{image: mcr.microsoft.com/mssql/server}", "", "/var/opt/mssql"},
		{"{image: redis, command: redis-server --dir /cache}", "/data", "/cache"},
		{"{image: rabbitmq, volumes: ['./d:/var/lib/rabbitmq/mnesia']}",
			"/var/lib/rabbitmq", "/var/lib/rabbitmq/mnesia"},
		{"{image: confluentinc/cp-kafka}", "/var/lib/kafka/data /etc/kafka/secrets", "/var/lib/kafka/data"},
		{"{image: confluentinc/cp-zookeeper}", "/var/lib/zookeeper/data /var/lib/zookeeper/log /etc/zookeeper/secrets",
			"/var/lib/zookeeper"},
		{"{image: zookeeper}", "/data /datalog /logs", "/data"},
		{"{image: minio/minio, command: server /export}", "/data", "/export"},
		{"{image: prometheuscommunity/postgres-exporter}", "", ""},
		{"{image: mongo-express}", "", ""},
		{"{image: confluentinc/cp-schema-registry}", "", ""},
		{"{image: a, volumes: [/app/node_modules], tmpfs: /run}", "/app/node_modules /run", ""},
		{"{image: a, volumes: ['./public/system:/app/public/system']}", "", "/app/public/system"},
	} {
		specs, result := importedSpecs(t, "a: "+c.service)
		image := model.ImageSettings{Volumes: map[string]struct{}{}}
		volume := ""
		for folder := range strings.FieldsSeq(c.declared) {
			image.Volumes[folder] = struct{}{}
		}
		if specs["a"].Stateful != nil {
			volume, _ = specs["a"].VolumePath(image)
		}
		if err := specs["a"].CheckVolumes(image); err != nil || volume != c.want {
			t.Errorf("%s keeps %q, want %q: %v\n%s", c.service, volume, c.want, err, withoutComments(result.YAML))
		}
	}
}

func TestAWritableMountThatIsNotKeptIsSaidToBeLost(t *testing.T) {
	inFolder(t, map[string]string{"app.db": ""})
	result := mustImport(t, fromStdin(`services:
  a: {image: a, volumes: ["one:/one", "two:/two", "./out:/out", "./app.db:/app.db", /anonymous, "./in:/in:ro"]}
  b: {image: b, volumes: ["./out:/reports"]}
volumes: {one: {}, two: {}}`))
	for folder, want := range map[string]bool{
		"/one":       false,
		"/two":       true,
		"/out":       true,
		"/app.db":    true,
		"/anonymous": true,
		"/in":        false,
		"/reports":   true,
	} {
		if strings.Contains(fmt.Sprint(result.Notes), "what it writes to "+folder+" is lost") != want {
			t.Errorf("%s is said to be lost: %v\n%s", folder, !want, result.YAML)
		}
	}
}
