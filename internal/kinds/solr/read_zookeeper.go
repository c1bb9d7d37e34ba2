package solr

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
	"github.com/belay-run/belay/internal/manifest/yamldoc"
)

// This file reads a SolrCloud's zookeeperRef.

// maxServers is above any ensemble that is run. Each write waits for a majority of them.
const maxServers = 15

func (r reader) readZooKeeperRef(v value) {
	v.Object("{provided: {replicas: 3}}", fields{"connectionInfo": r.readConnectionInfo, "provided": r.readProvided})
	kube.RefuseBoth(v, "connectionInfo", "provided")
}

// withClientFields adds what an existing ZooKeeper and a provided one have in common.
func (r reader) withClientFields(known fields) fields {
	noACLs := kube.Refused("belay does not use ZooKeeper's ACLs", "remove it, and keep ZooKeeper's network private")
	return known.With(kube.Set(&r.c.Chroot, yamldoc.Parsed(parseChroot)), "chroot").With(noACLs, "acl", "readOnlyAcl")
}

func (r reader) readConnectionInfo(v value) {
	var internal, external string
	v.Object("{internalConnectionString: zk-0:2181}", r.withClientFields(fields{
		"internalConnectionString": kube.Set(&internal, readServers),
		"externalConnectionString": kube.Set(&external, readServers),
	}))
	r.c.ZooKeeper = cmp.Or(internal, external)
	if r.c.ZooKeeper == "" {
		kube.Require(v, "internalConnectionString", "write a list such as zk-0:2181,zk-1:2181")
	}
}

func readServers(v value) string {
	servers := strings.Join(strings.Fields(v.Argument()), "")
	// A reference, such as ${app.zk}, has its value only on the cell.
	if servers != "" && !strings.Contains(servers, "${"+model.AppPrefix) {
		v.Check(checkServers(servers))
	}
	return servers
}

func (r reader) readProvided(v value) {
	e := &r.c.Ensemble
	fromSolr := kube.Ignored("ZooKeeper runs from Solr's own jars, in solrImage or on the cells")
	v.Object("{replicas: 3}", r.withClientFields(fields{
		"replicas": func(v value) {
			e.Servers = v.Int()
			if e.Servers < 1 || e.Servers > maxServers {
				v.Fail(fmt.Sprintf("an ensemble has from 1 to %d servers", maxServers), "use 3, or 1 for a trial")
			}
		},
		"persistence": func(v value) { e.Storage = readPersistent(v, "spec", "annotations") },
		"ephemeral": func(v value) {
			e.Storage = ephemeralStorage
			v.Object("{}", fields{"emptydirvolumesource": noFixedSize})
		},
		"config": kube.Set(&e.Config, readZooKeeperConfig),
		"zookeeperPodPolicy": kube.Object("{resources: {...}}", r.processFields(&e.Process, "env").
			With(fromSolr, "imagePullSecrets").
			With(kube.NoIsolation, "securityContext")),
		"image":  fromSolr,
		"probes": kube.OwnProbes,
		"maxUnavailableReplicas": kube.Ignored(
			"belay stops one server at a time, and only while the others are a quorum"),
	}).
		With(kube.NoContainers, "containers", "initContainers").
		With(kube.Refused(kube.OneVolume, "remove it"), "volumes", "volumeMounts").
		With(kube.OnlyKubernetes, "labels", "adminServerService", "clientService", "headlessService"))
	kube.RefuseBoth(v, "persistence", "ephemeral")
	kube.RefuseBare(v, "persistence")
}

// readZooKeeperConfig returns lines of zoo.cfg.
func readZooKeeperConfig(v value) map[string]string {
	config := map[string]string{}
	// As under the operator, zero stands for the default.
	number := func(v value, key string) {
		if n := v.Int(); n != 0 {
			config[key] = strconv.Itoa(int(n))
		}
	}
	v.Object("{tickTime: 2000}", fields{
		"autoPurgeSnapRetainCount": func(v value) { number(v, "autopurge.snapRetainCount") },
		"autoPurgePurgeInterval":   func(v value) { number(v, "autopurge.purgeInterval") },
		"quorumListenOnAllIPs":     kube.Ignored("a server listens on its cell's address"),
		"additionalConfig": func(v value) {
			for key, entry := range v.Entries("{key: value}") {
				config[key] = entry.Text()
				entry.Check(checkConfig(key, config[key]))
			}
		},
	}.With(func(v value) { number(v, v.Key) },
		"initLimit", "tickTime", "syncLimit", "globalOutstandingLimit", "preAllocSize", "snapCount", "commitLogCount",
		"snapSizeLimitInKb", "maxCnxns", "maxClientCnxns", "minSessionTimeout", "maxSessionTimeout"))
	return config
}
