package manifest

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/solr"
)

// This file reads a SolrCloud's zookeeperRef.

// maxServers is above any ensemble that is run. Each write waits for a majority of them.
const maxServers = 15

const fromSolr = "ZooKeeper runs from Solr's own jars, in solrImage or on the cells"

func (d *document) zookeeperRef(v value, c *solr.Cloud) {
	d.object(v, "{provided: {replicas: 3}}", fields{
		"connectionInfo": func(v value) { d.connectionInfo(v, c) },
		"provided":       func(v value) { d.provided(v, c) },
	})
	d.either(v, "connectionInfo", "provided")
}

// clientFields reads what an existing ZooKeeper and a provided one have in common.
func (d *document) clientFields(c *solr.Cloud, more fields) fields {
	more["chroot"] = func(v value) {
		var err error
		c.Chroot, err = solr.ParseChroot(d.text(v))
		d.check(v, err)
	}
	return more.with(d.refused("belay does not use ZooKeeper's ACLs",
		"remove it, and keep ZooKeeper's network private"), "acl", "readOnlyAcl")
}

func (d *document) connectionInfo(v value, c *solr.Cloud) {
	var internal, external string
	servers := func(into *string) func(value) {
		return func(v value) {
			*into = strings.Join(strings.Fields(d.argument(v)), "")
			// A reference, such as ${app.zk}, has its value only on the cell.
			if *into != "" && !strings.Contains(*into, "${"+model.AppPrefix) {
				d.check(v, solr.CheckServers(*into))
			}
		}
	}
	d.object(v, "{internalConnectionString: zk-0:2181}", d.clientFields(c, fields{
		"internalConnectionString": servers(&internal),
		"externalConnectionString": servers(&external),
	}))
	c.ZooKeeper = cmp.Or(internal, external)
	if c.ZooKeeper == "" {
		d.required(v, "internalConnectionString", "write a list such as zk-0:2181,zk-1:2181")
	}
}

func (d *document) provided(v value, c *solr.Cloud) {
	e := &c.Ensemble
	d.object(v, "{replicas: 3}", d.clientFields(c, fields{
		"replicas": func(v value) {
			e.Servers = d.integer(v)
			if e.Servers < 1 || e.Servers > maxServers {
				d.fail(v, fmt.Sprintf("an ensemble has from 1 to %d servers", maxServers), "use 3, or 1 for a trial")
			}
		},
		"persistence": func(v value) { e.Storage = d.persistent(v, "spec", "annotations") },
		"ephemeral": func(v value) {
			e.Storage = solr.Ephemeral
			d.object(v, "{}", fields{"emptydirvolumesource": d.ignored(folderOnly)})
		},
		"config": func(v value) { e.Config = d.zookeeperConfig(v) },
		"zookeeperPodPolicy": func(v value) {
			d.object(v, "{resources: {...}}", d.processFields(&e.Process, "env").
				with(d.ignored(fromSolr), "imagePullSecrets").
				with(d.refused(noIsolation, "remove it; the annotation "+ownAnnotations+"user chooses the user"),
					"securityContext"))
		},
		"image":                  d.ignored(fromSolr),
		"probes":                 d.ignored("belay has its own check"),
		"maxUnavailableReplicas": d.ignored("belay stops one server at a time, and only while the others are a quorum"),
	}).with(d.refused(oneContainer, "remove it"), "containers", "initContainers").
		with(d.refused(oneVolume, "remove it"), "volumes", "volumeMounts").
		with(d.ignored(onlyKubernetes), "labels", "adminServerService", "clientService", "headlessService"))
	d.either(v, "persistence", "ephemeral")
	d.notBare(v, "persistence")
}

// zookeeperConfig returns lines of zoo.cfg.
func (d *document) zookeeperConfig(v value) map[string]string {
	config := map[string]string{}
	// As under the operator, zero stands for the default.
	number := func(key string) func(value) {
		return func(v value) {
			if n := d.integer(v); n != 0 {
				config[key] = strconv.Itoa(int(n))
			}
		}
	}
	known := fields{
		"autoPurgeSnapRetainCount": number("autopurge.snapRetainCount"),
		"autoPurgePurgeInterval":   number("autopurge.purgeInterval"),
		"quorumListenOnAllIPs":     d.ignored("a server listens on its cell's address"),
		"additionalConfig": func(v value) {
			for key, entry := range d.entries(v, "{key: value}") {
				config[key] = d.text(entry)
				d.check(entry, solr.CheckConfig(key, config[key]))
			}
		},
	}
	for _, key := range []string{
		"initLimit", "tickTime", "syncLimit", "globalOutstandingLimit", "preAllocSize", "snapCount", "commitLogCount",
		"snapSizeLimitInKb", "maxCnxns", "maxClientCnxns", "minSessionTimeout", "maxSessionTimeout",
	} {
		known[key] = number(key)
	}
	d.object(v, "{tickTime: 2000}", known)
	return config
}
