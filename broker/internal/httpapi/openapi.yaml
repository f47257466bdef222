openapi: 3.1.0
info:
  title: ebb
  version: "1"
  description: >-
    The HTTP API on a node's client port. Any node answers for the whole cluster. In a secured cluster, reading needs
    Describe on the cluster and everything else an admin. Sizes are bytes of record batches as stored, and rates such
    bytes a second. Lists are never null. Later releases may add fields and values.
security: [{login: []}, {}]
paths:
  /:
    get:
      operationId: console
      summary: The console
      security: []
      responses:
        "200": {description: OK, content: {text/html: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /console/{file}:
    parameters: [{$ref: "#/components/parameters/file"}]
    get:
      operationId: consoleFile
      summary: A file of the console
      security: []
      responses:
        "200": {description: OK, content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Failure"}
  /openapi.yaml:
    get:
      operationId: openAPI
      summary: This file
      security: []
      responses:
        "200": {description: OK, content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /healthz:
    get:
      operationId: alive
      summary: Whether the process runs
      security: []
      responses:
        "200": {description: OK, content: {text/plain: {}}}
  /readyz:
    get:
      operationId: ready
      summary: Whether the node has joined and caught up, and is neither drained nor stopping
      security: []
      responses:
        "200": {description: OK, content: {text/plain: {}}}
        "503": {description: Why not, content: {text/plain: {}, application/json: {}}}
  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus
      responses:
        "200": {description: OK, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/join:
    get:
      operationId: card
      summary: What a joining node needs to know of this one
      security: []
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Card"}}}}
  /v1/whoami:
    get:
      operationId: whoAmI
      summary: Who the caller is
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Identity"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/status:
    get:
      operationId: status
      summary: The health of the cluster, its nodes and its jobs
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/config:
    get:
      operationId: settings
      summary: The cluster's settings
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Setting"}}}}}
        default: {$ref: "#/components/responses/Failure"}
    patch:
      operationId: configure
      summary: Change settings, all or none; an empty value restores the default
      requestBody: {content: {application/json: {schema: {type: object, additionalProperties: {type: string}}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Setting"}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/preview:
    get:
      operationId: preview
      summary: Check a change of settings, and say which records it would delete
      parameters:
        - {name: set, in: query, description: KEY=VALUE; an empty value restores the default, schema: {type: array, items: {type: string}}}
        - {name: topic, in: query, description: Whose settings they are; without one they are the cluster's, schema: {type: array, items: {type: string}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/audit:
    get:
      operationId: audit
      summary: The recent changes and refusals of the whole cluster, oldest first
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/quotas:
    get:
      operationId: quotas
      summary: The quotas
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Quota"}}}}}
        default: {$ref: "#/components/responses/Failure"}
    patch:
      operationId: changeQuota
      summary: Create, change or delete one quota
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/QuotaChange"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Quota"}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/security:
    get:
      operationId: checkSecurity
      summary: What each node has in use, whom closing a transition would lock out, and whether the next step is safe
      parameters:
        - {name: since, in: query, description: Clients that have left within this time are listed too, schema: {type: string, default: 1h}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Security"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/upgrade:
    get:
      operationId: upgrade
      summary: The cluster's level, each node's version and levels, and the next step
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Upgrade"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/upgrade/finish:
    post:
      operationId: finishUpgrade
      summary: Raise the cluster level, after which no node can go back
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/FinishRequest"}}}}
      responses:
        "200": {description: "Raised, or nothing to raise, or in a dry run ready", content: {application/json: {schema: {$ref: "#/components/schemas/Upgrade"}}}}
        "409": {description: "Refused, with the blockers; nothing has changed", content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Upgrade"}, {$ref: "#/components/schemas/Error"}]}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/drains:
    get:
      operationId: rackDrainStatus
      summary: The drain of each node of a rack
      parameters: [{$ref: "#/components/parameters/rack"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Job"}}}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: cancelRackDrain
      summary: Return every node of a rack to service
      parameters: [{$ref: "#/components/parameters/rack"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Job"}}}}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: drainSeveral
      summary: Plan, start, pause, resume or change the drains of several nodes, or of a rack
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/DrainRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Job"}}}}}
        "409": {description: "Refused, with the blockers; nothing has changed", content: {application/json: {schema: {oneOf: [{type: array, items: {$ref: "#/components/schemas/Job"}}, {$ref: "#/components/schemas/Error"}]}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/drains/{node}:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: drainStatus
      summary: A node's drain, and whether the node is safe to stop
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: drain
      summary: Plan, start, pause, resume or change a drain
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/JobOptions"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        "409": {description: "Refused, with the blockers; nothing has changed", content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Job"}, {$ref: "#/components/schemas/Error"}]}}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: cancelDrain
      summary: Cancel a drain, or return a drained node to service
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/rebalance:
    get:
      operationId: rebalanceStatus
      summary: The latest rebalance
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: rebalance
      summary: Plan, start, pause, resume or change a rebalance
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/JobOptions"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        "409": {description: "Refused, with the blockers; nothing has changed", content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Job"}, {$ref: "#/components/schemas/Error"}]}}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: cancelRebalance
      summary: Cancel the rebalance
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/cancellations:
    post:
      operationId: cancelJobs
      summary: Cancel drains or the rebalance, or return drained nodes to service, only if each job is still as expected
      description: It is refused with 409 if one has changed.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CancelRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Job"}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/group:
    parameters: [{name: name, in: query, required: true, schema: {type: string}}]
    get:
      operationId: group
      summary: One consumer group, with its commit, the end and the lag in each partition
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GroupOffsets"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/groups:
    get:
      operationId: groups
      summary: The consumer groups of the whole cluster, with their lag
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Groups"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/transactions:
    get:
      operationId: transactions
      summary: The transactions of the whole cluster that have not ended, and those that hang. It needs cluster level 2
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Transactions"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/transaction:
    parameters: [{name: id, in: query, required: true, schema: {type: string}}]
    get:
      operationId: transaction
      summary: One transactional id, also if it has nothing open
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Transaction"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/aborts:
    post:
      operationId: abort
      summary: Abort the open transaction of an id and fence its producer, or abort a transaction that hangs
      description: It is refused with 409 if the id's latest transaction is committed, or if the producer's transaction does not hang.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/AbortRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Abort"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/backup/cut:
    post:
      operationId: backupCut
      summary: For `ebb backup`. The cluster's metadata, group offsets and the ends of its logs, with no half of a transaction
      description: The documents of backups and restores are those of package replication/backup, and may change with any release.
      responses:
        "200": {description: OK, content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/backup/read:
    post:
      operationId: backupRead
      summary: For `ebb backup`. The next batches of a log
      responses:
        "200": {description: OK, content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/restore/begin:
    post:
      operationId: restoreBegin
      summary: For `ebb restore`. Restore all but the records, into topics that clients cannot use yet
      responses:
        "200": {description: OK, content: {"*/*": {}}}
        "400": {description: The body names no origin., content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/restore/append:
    post:
      operationId: restoreAppend
      summary: For `ebb restore`. Add the next batches to a log that is being restored
      responses:
        "200": {description: OK, content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/restore/finish:
    post:
      operationId: restoreFinish
      summary: For `ebb restore`. Open the restored topics to clients
      responses:
        "200": {description: OK, content: {"*/*": {}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/topics:
    get:
      operationId: topics
      summary: The topics, by name
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Topic"}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/topics/{name}/partitions:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: partitions
      summary: Where a topic's partitions are
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Partition"}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/topics/{name}/replication-factor:
    parameters: [{$ref: "#/components/parameters/name"}]
    put:
      operationId: resize
      summary: Change how many replicas a topic has
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ReplicationFactor"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        "409": {description: "Refused, with the blockers; nothing has changed", content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Job"}, {$ref: "#/components/schemas/Error"}]}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/replication-factor:
    post:
      operationId: resizeSeveral
      summary: Change how many replicas several topics have, all or none
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ResizeRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        "409": {description: "Refused, with the blockers; nothing has changed", content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Job"}, {$ref: "#/components/schemas/Error"}]}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes/{node}/maintenance:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: maintenance
      summary: Whether a node is safe to restart
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Maintenance"}}}}
        default: {$ref: "#/components/responses/Failure"}
    put:
      operationId: beginMaintenance
      summary: Move a node's leaderships away
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Maintenance"}}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: endMaintenance
      summary: Let a node lead again
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Maintenance"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes/{node}:
    parameters: [{$ref: "#/components/parameters/node"}]
    delete:
      operationId: removeNode
      summary: Forget a node
      parameters: [{name: accept_loss, in: query, description: Give up the partitions that have no other copy, schema: {type: boolean}}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Removal"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/removals:
    post:
      operationId: removeNodes
      summary: Forget several nodes, or none if one is refused; a node that is removed already is passed over
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/RemovalRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Removal"}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/nodes/{node}/leftovers:
    parameters: [{$ref: "#/components/parameters/node"}]
    get:
      operationId: listLeftovers
      summary: List the data that a node has set aside
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Leftover"}}}}}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: discardLeftovers
      summary: Delete the data that a node has set aside
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Leftover"}}}}}
        default: {$ref: "#/components/responses/Failure"}
  /v1/accept-loss:
    post:
      operationId: acceptLoss
      summary: Go on with copies that may lack committed records
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/LossRequest"}}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Loss"}}}}}
        default: {$ref: "#/components/responses/Failure"}
components:
  securitySchemes:
    login: {type: http, scheme: basic}
  parameters:
    node: {name: node, in: path, required: true, schema: {type: integer, format: int32}}
    name: {name: name, in: path, required: true, schema: {type: string}}
    rack: {name: rack, in: query, required: true, schema: {type: string}}
    file: {name: file, in: path, required: true, schema: {type: string}}
  responses:
    Failure:
      description: 400 invalid, 401 no login, 403 not allowed, 404 no such node, rack, topic, group or transaction, 409 refused, 503 starting or no quorum
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Abort:
      description: The result of an AbortRequest.
      type: object
      required: [aborted, hanging]
      properties:
        aborted: {type: boolean, description: False if the id had nothing open. Nothing has changed then.}
        transaction: {$ref: "#/components/schemas/Transaction"}
        hanging: {type: array, items: {$ref: "#/components/schemas/HangingTransaction"}, description: Where the named producer's transaction was aborted.}
    AbortRequest:
      description: Names either a transactional id, or the producer of a hanging transaction.
      type: object
      properties:
        id: {type: string}
        producer_id: {type: integer, format: int64}
        topic: {type: string, description: Narrows down where the producer's hanging transaction is aborted.}
        partition: {type: integer, format: int32, description: Needs topic.}
    CancelRequest:
      description: Cancels drains or a rebalance. It cancels all that it names, or none if one has changed.
      type: object
      required: [kind, expect]
      properties:
        kind: {$ref: "#/components/schemas/JobKind", description: Either drain or rebalance.}
        expect: {type: array, items: {$ref: "#/components/schemas/Expectation"}}
    Client:
      description: An application that is connected to a node.
      type: object
      required: [client_id, host, connections]
      properties:
        client_id: {type: string}
        host: {type: string}
        connections: {type: integer}
    DrainRequest:
      description: Drains several nodes, which are checked together and emptied one after another.
      type: object
      allOf: [{$ref: "#/components/schemas/JobOptions"}]
      properties:
        nodes: {type: array, items: {type: integer, format: int32}}
        rack: {type: string, description: "Stands for every node that is in it now, in the place of nodes."}
    Error:
      description: The body of every reply that is not a success, except a refused job or finish, whose 409 carries the Job or the Upgrade with its blockers.
      type: object
      required: [error, problems]
      properties:
        error: {type: string}
        problems: {type: array, items: {$ref: "#/components/schemas/Problem"}, description: Give the reasons for a refusal.}
    Event:
      description: A pause, block or change of rate in the course of a job.
      type: object
      required: [at, what]
      properties:
        at: {type: string, format: date-time}
        what: {type: string}
    Expectation:
      description: The job that an action is meant for, as its status showed it.
      type: object
      required: [state]
      properties:
        node: {type: integer, format: int32, description: Ignored for a rebalance.}
        id: {type: integer, format: uint64, description: Left out only with the state none.}
        state: {$ref: "#/components/schemas/JobState", description: "Takes scheduled, queued, running and blocked for one, since a job goes between them by itself."}
    FinishRequest:
      description: Asks to raise the cluster level.
      type: object
      properties:
        dry_run: {type: boolean, description: Only checks that it could be raised.}
    Group:
      description: A consumer group at a glance.
      type: object
      required: [name, protocol, state, members, coordinator, topics]
      properties:
        name: {type: string}
        protocol: {type: string, description: "Either classic or consumer."}
        state: {type: string, description: "Empty or Stable; PreparingRebalance or CompletingRebalance if classic; Assigning or Reconciling if not."}
        members: {type: integer}
        coordinator: {type: integer, format: int32}
        topics: {type: array, items: {$ref: "#/components/schemas/Lag"}, description: Those that the group has an offset in or subscribes to.}
    GroupOffset:
      description: How far a group has come in one partition.
      type: object
      required: [topic, partition, committed, end, lag]
      properties:
        topic: {type: string}
        partition: {type: integer, format: int32}
        committed: {type: [integer, "null"], format: int64, description: Null if the group has no offset there.}
        end: {type: [integer, "null"], format: int64, description: "The high watermark. It is null, as is lag, when no leader answers."}
        lag: {type: [integer, "null"], format: int64}
    GroupOffsets:
      description: A consumer group with its place in each partition.
      type: object
      allOf: [{$ref: "#/components/schemas/Group"}]
      required: [partitions]
      properties:
        partitions: {type: array, items: {$ref: "#/components/schemas/GroupOffset"}, description: "All those of the group's topics, by topic and number."}
    Groups:
      description: The consumer groups of a cluster.
      type: object
      required: [groups, incomplete]
      properties:
        groups: {type: array, items: {$ref: "#/components/schemas/Group"}}
        incomplete: {type: boolean, description: "Means that a coordinator is down or did not answer, and its groups are missing."}
    Identity:
      description: Says who a request was taken to be from.
      type: object
      required: [secured, user, admin]
      properties:
        secured: {type: boolean, description: "False in a cluster without logins, where user is empty and everybody is an admin."}
        user: {type: string}
        admin: {type: boolean}
    Job:
      description: A drain, or other work that moves replicas.
      type: object
      required: [kind, node, state, safe_to_stop, bytes_total, bytes_left, rate_limit, rate, live_rate, eta_seconds, replicas_left, leaders_left, moves, blockers, receivers, thin, clients, receipt]
      properties:
        id: {type: integer, format: uint64, description: "Never used twice. It is absent where there is no job, and in the plan for a new one."}
        kind: {$ref: "#/components/schemas/JobKind"}
        node: {type: integer, format: int32, description: "The node that is being emptied, or -1."}
        state: {$ref: "#/components/schemas/JobState"}
        safe_to_stop: {type: boolean, description: "Means that the node's drain is declared, that it holds no replica, leadership or vote, and that no partition it held is short of a current copy. It is worked out afresh for each reply."}
        bytes_total: {type: integer, format: int64}
        bytes_left: {type: integer, format: int64}
        rate_limit: {type: [integer, "null"], format: int64, description: Null when there is none.}
        rate: {type: integer, format: int64, description: How fast the backlog has been shrinking lately.}
        live_rate: {type: integer, format: int64, description: What producers add to the partitions that are still to be moved. It is copied on top of rate.}
        eta_seconds: {type: [number, "null"], description: Null when it is not known.}
        starts_at: {type: string, format: date-time, description: "The time that the job is scheduled for, until it has started."}
        within_seconds: {type: number, description: The time that the job was given to finish within.}
        deadline: {type: string, format: date-time, description: "The end of that time, once the job has started."}
        max_latency_seconds: {type: number, description: The p99 of produce requests above which the copy is slowed.}
        replicas_left: {type: integer}
        leaders_left: {type: integer}
        moves: {type: array, items: {$ref: "#/components/schemas/Move"}, description: "A dry run lists all, and a status the first 1,000. The receivers count all."}
        blockers: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        receivers: {type: array, items: {$ref: "#/components/schemas/Receiver"}, description: The nodes that the remaining moves go to.}
        thin: {type: array, items: {type: string}, description: "Lists the partitions, as topic/index, that are short of a current copy or have just one. They go first. A status lists 1,000 at most."}
        clients: {type: array, items: {$ref: "#/components/schemas/Client"}, description: Still connected to the node.}
        receipt: {oneOf: [{$ref: "#/components/schemas/Receipt"}, {type: "null"}], description: Null until the job is done or cancelled.}
        outlook: {$ref: "#/components/schemas/Outlook", description: There only in the dry run of a new rebalance.}
    JobOptions:
      description: Steer a drain or a rebalance. A field that is left out keeps its value in a job that exists, and takes its default in a new one. Sizes and durations are written as on the command line.
      type: object
      properties:
        rate: {type: string, description: "How fast the backlog shrinks, such as \"50MiB/s\" or \"unlimited\"."}
        within: {type: string, description: Picks the rate that ends the job this long after its start.}
        at: {type: string, format: date-time, description: Schedules the start. A time that passed more than a minute ago is refused.}
        max_latency: {type: string, description: Slows the copy while the p99 of produce requests is above it. "0" takes the limit away.}
        exclude: {type: array, items: {type: integer, format: int32}, description: Lists nodes that receive nothing. An empty list clears it.}
        to: {type: array, items: {type: integer, format: int32}, description: Lists the only nodes that may receive a drain's replicas. An empty list clears it. Needs cluster level 2.}
        accept_fewer_racks: {type: boolean, description: Lets a partition end up in fewer racks than it is in now.}
        paused: {type: boolean, description: Pauses or resumes the job.}
        dry_run: {type: boolean, description: "Plans and checks, and changes nothing."}
        expect: {type: array, items: {$ref: "#/components/schemas/Expectation"}, description: Names the job of each node that the request is about. It is refused with 409 if one has changed.}
    Lag:
      description: How far a group is behind in one topic.
      type: object
      required: [topic, records]
      properties:
        topic: {type: string}
        records: {type: [integer, "null"], format: int64, description: "What the group has yet to read, in all partitions. It is null when the leader of one does not answer."}
    Maintenance:
      description: Says how far a node is from being ready for a restart.
      type: object
      required: [node, "on", safe_to_restart, leaders_left, blockers]
      properties:
        node: {type: integer, format: int32}
        "on": {type: boolean}
        safe_to_restart: {type: boolean, description: Means that the node leads nothing and that no write would wait for it.}
        leaders_left: {type: integer}
        blockers: {type: array, items: {$ref: "#/components/schemas/Problem"}}
    Move:
      description: One copy that is still to be made.
      type: object
      required: [topic, partition, to, bytes_left]
      properties:
        topic: {type: string}
        partition: {type: integer, format: int32}
        to: {type: integer, format: int32}
        bytes_left: {type: integer, format: int64}
    Listener:
      description: A further port of one node.
      type: object
      required: [node, name, address, tls]
      properties:
        node: {type: integer, format: int32}
        name: {type: string}
        address: {type: string}
        tls: {type: boolean}
        user: {type: string, description: "Whom its Kafka clients are taken for, without a login."}
    Node:
      description: One broker. One that is down keeps its last known figures.
      type: object
      required: [id, address, rack, up, state, voter, replicas, leaders, bytes, bytes_free, version]
      properties:
        id: {type: integer, format: int32}
        address: {type: string, description: "On the listener that the request has come through. It is empty if the node lacks that."}
        rack: {type: string}
        up: {type: boolean}
        state: {$ref: "#/components/schemas/NodeState"}
        voter: {type: boolean}
        replicas: {type: integer}
        leaders: {type: integer}
        bytes: {type: integer, format: int64}
        bytes_free: {type: integer, format: int64}
        version: {type: string, description: "The ebb that the node runs, or ran last. It is empty if the node has reported none."}
        unknown: {type: boolean, description: "There is no quorum, and the node does not answer the one that was asked. Up is then false."}
    NodeRelease:
      description: The ebb that a node runs, or ran last.
      type: object
      required: [id, address, up, version, min_level, max_level]
      properties:
        id: {type: integer, format: int32}
        address: {type: string}
        up: {type: boolean}
        version: {type: string, description: "Empty for a node that has reported none, as one of level 1 does not."}
        min_level: {type: integer, description: The level of the oldest release beside which it runs.}
        max_level: {type: integer, description: The highest cluster level that it supports.}
    Security:
      description: How far a cluster is with a change to its security, and whom the next step would lock out.
      type: object
      required: [ready, blockers, nodes, lockouts, users, admins]
      properties:
        ready: {type: boolean, description: "Every node has taken the same step, and the next one locks no client out."}
        blockers: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        nodes: {type: array, description: Those that answer., items: {$ref: "#/components/schemas/NodeSecurity"}}
        lockouts: {type: array, items: {$ref: "#/components/schemas/Lockout"}}
        users: {type: integer}
        admins: {type: array, items: {type: string}}
    NodeSecurity:
      description: What one node has in use.
      type: object
      required: [node, logins, tls, certificates, authorities, secrets, started]
      properties:
        node: {type: integer, format: int32}
        logins: {$ref: "#/components/schemas/Demand"}
        tls: {$ref: "#/components/schemas/Demand"}
        certificates: {type: array, description: "The node's own, and then those of its listeners.", items: {$ref: "#/components/schemas/Certificate"}}
        authorities: {type: array, items: {$ref: "#/components/schemas/Certificate"}}
        issuer: {$ref: "#/components/schemas/Certificate"}
        secrets: {type: integer, description: How many cluster secrets it has.}
        started: {type: string, format: date-time, description: When it began to note clients.}
    Demand:
      description: Whether a node asks for something. One with an optional demand is in transition, and is not secure.
      type: string
      enum: ["off", optional, required]
    Certificate:
      description: One that a node shows or trusts.
      type: object
      required: [flag, subject, serial, fingerprint, expires]
      properties:
        flag: {type: string, description: The flag of `ebb serve` that gives it.}
        subject: {type: string}
        serial: {type: string, description: Hexadecimal.}
        fingerprint: {type: string, description: "The SHA-256, hexadecimal."}
        expires: {type: string, format: date-time}
    Lockout:
      description: A client that is served only because nodes are in transition.
      type: object
      required: [host, client_id, http, user, reason, connected, last_seen]
      properties:
        host: {type: string}
        client_id: {type: string, description: The user agent for a client of HTTP.}
        http: {type: boolean}
        user: {type: string}
        reason: {$ref: "#/components/schemas/LockoutReason"}
        needs: {type: string, description: What the ACLs deny.}
        connected: {type: boolean}
        last_seen: {type: string, format: date-time}
    LockoutReason:
      description: What a client lacks.
      type: string
      enum: [no_login, no_tls, no_acl]
    Outlook:
      description: What a rebalance would do.
      type: object
      required: [nodes, changes, partial]
      properties:
        nodes: {type: array, items: {$ref: "#/components/schemas/NodeOutlook"}}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        partial: {type: boolean, description: Means that the search ran out of time. The job plans again when these changes are made.}
    NodeOutlook:
      description: Compares a node before and after a rebalance. Both count the moves of other jobs as made.
      type: object
      required: [node, before, after]
      properties:
        node: {type: integer, format: int32}
        before: {$ref: "#/components/schemas/Load"}
        after: {$ref: "#/components/schemas/Load"}
    Load:
      description: What a node has to carry.
      type: object
      required: [replicas, leaders, bytes, disk_share, traffic]
      properties:
        replicas: {type: integer}
        leaders: {type: integer, description: Counts the partitions that prefer the node as their leader.}
        bytes: {type: integer, format: int64}
        disk_share: {type: number, description: "The bytes as a share, from 0 to 1, of what the node holds and has free. It is 0 if the disk's size is unknown."}
        traffic: {type: integer, format: int64, description: "The bytes a second that it receives and sends, if each partition has one reader."}
    Change:
      description: Gives a partition other replicas, or only another leader. The first of each list is the preferred leader.
      type: object
      required: [topic, partition, from, to, bytes, reason]
      properties:
        topic: {type: string}
        partition: {type: integer, format: int32}
        from: {type: array, items: {type: integer, format: int32}}
        to: {type: array, items: {type: integer, format: int32}}
        bytes: {type: integer, format: int64, description: What must be copied.}
        reason: {$ref: "#/components/schemas/Reason"}
    Partition:
      description: Says where a partition is.
      type: object
      required: [partition, leader, replicas, in_sync, adding, removing, end_offset, bytes]
      properties:
        partition: {type: integer, format: int32}
        leader: {type: integer, format: int32, description: "-1 while the partition is offline."}
        replicas: {type: array, items: {type: integer, format: int32}, description: Include those that are being added or removed.}
        in_sync: {type: array, items: {type: integer, format: int32}}
        adding: {type: array, items: {type: integer, format: int32}}
        removing: {type: array, items: {type: integer, format: int32}}
        end_offset: {type: [integer, "null"], format: int64, description: "The high watermark. It is null, as is bytes, when no leader answers."}
        bytes: {type: [integer, "null"], format: int64}
        unknown: {type: boolean, description: "No quorum answers, so the leader and the in-sync set are only the last that were known."}
    Preview:
      description: Which records a change of settings would delete at once.
      type: object
      required: [bytes, records, topics]
      properties:
        bytes: {type: integer, format: int64}
        records: {type: integer, format: int64}
        topics: {type: array, items: {$ref: "#/components/schemas/TopicPreview"}, description: Those that would keep less than they do. Some may have nothing to delete yet.}
    Problem:
      description: Something that keeps a cluster from being healthy or a job from moving, with what to do about it.
      type: object
      required: [code, message, remedy, partitions]
      properties:
        code: {$ref: "#/components/schemas/ProblemCode"}
        message: {type: string}
        gist: {type: string, description: "Present if the message has figures that change while the problem stays the same. It does not change with them."}
        remedy: {type: string}
        partitions: {type: array, items: {type: string}, description: "Written topic/index. A long list is cut short, and the message gives the full count."}
        since: {type: string, description: "When the problem was first seen, as RFC 3339, where that is known."}
    Receipt:
      description: The record of a job that has ended.
      type: object
      required: [started, ended, finished, predicted_seconds, actual_seconds, bytes, copies_verified, handovers, longest_pause_seconds, fewest_current_copies, events]
      properties:
        started: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        finished: {type: boolean, description: False for a job that was cancelled halfway.}
        never_started: {type: boolean, description: "Marks a job that was cancelled before it started. Nothing has moved, and started is the same as ended."}
        predicted_seconds: {type: [number, "null"], description: "Null for a job without a rate limit that ended or stopped before its speed was measured."}
        actual_seconds: {type: number}
        bytes: {type: integer, format: int64}
        copies_verified: {type: integer}
        handovers: {type: integer}
        longest_pause_seconds: {type: number, description: The longest that a handover held writes back.}
        fewest_current_copies: {type: integer, description: The smallest in-sync set that any of the job's partitions had while it ran. It is 0 if none moved.}
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
    Receiver:
      description: A node that a job copies to.
      type: object
      required: [node, replicas, bytes_left, disk_use_after]
      properties:
        node: {type: integer, format: int32}
        replicas: {type: integer}
        bytes_left: {type: integer, format: int64}
        disk_use_after: {type: number, description: "The share of its disk, from 0 to 1, that will be in use."}
    LossRequest:
      description: Asks that partitions go on with copies that may lack committed records. Those that are neither offline nor forked are left alone.
      type: object
      properties:
        topics: {type: array, items: {type: string}}
        all: {type: boolean, description: Stands for every topic.}
        partition: {type: integer, format: int32, description: Narrows one topic down.}
        keep: {type: integer, format: int32, description: "The node whose copy is kept. Without it, the longest that is up is."}
        dry_run: {type: boolean}
    Loss:
      description: A partition that goes on with what some nodes have of it.
      type: object
      required: [partition, keep, copies]
      properties:
        partition: {type: string, description: Written topic/index.}
        keep: {type: array, items: {type: integer, format: int32}, description: Lists the nodes of which the one with the longest log leads.}
        copies: {type: array, items: {$ref: "#/components/schemas/Copy"}, description: Lists all that there are. Records that only the others have are given up.}
    Copy:
      description: What one node has of a partition.
      type: object
      required: [node, bytes]
      properties:
        node: {type: integer, format: int32}
        bytes: {type: [integer, "null"], format: int64, description: Null when the node is down or is no replica.}
    Leftover:
      description: Data that a node has set aside, because nothing accounts for it.
      type: object
      required: [what, bytes]
      properties:
        what: {type: string}
        bytes: {type: integer, format: int64}
    RemovalRequest:
      description: Removes several nodes, which are checked together.
      type: object
      required: [nodes]
      properties:
        nodes: {type: array, items: {type: integer, format: int32}}
        accept_loss: {type: boolean, description: Gives up the partitions that have no other complete copy.}
    Removal:
      description: The result of removing a node.
      type: object
      required: [node, lost]
      properties:
        node: {type: integer, format: int32}
        lost: {type: array, items: {type: string}, description: "Lists the partitions that had no other complete copy, as topic/index."}
    ReplicationFactor:
      description: The body that changes how many replicas a topic has.
      type: object
      required: [replicas]
      properties:
        replicas: {type: integer}
    ResizeRequest:
      description: Changes how many replicas several topics have, for all or for none. More than one topic needs cluster level 2.
      type: object
      required: [topics, replicas]
      properties:
        topics: {type: array, items: {type: string}}
        replicas: {type: integer}
        dry_run: {type: boolean, description: "Plans and checks, and changes nothing."}
    AuditEntry:
      description: One line of the audit trail.
      type: object
      required: [time, node, user, from, client, action, subject, detail, outcome, reason, count]
      properties:
        time: {type: string, format: date-time, description: By the clock of the node that got the request.}
        node: {type: integer, format: int32}
        user: {type: string, description: Empty without a login.}
        from: {type: string, description: "The client's IP address, or empty for what a node did by itself."}
        client: {type: string, description: "What the client calls itself: its client id, or its user agent."}
        action: {type: string}
        subject: {type: string}
        detail: {type: string}
        outcome: {$ref: "#/components/schemas/AuditOutcome"}
        reason: {type: string}
        count: {type: integer, description: "1, or how many requests the entry sums up. It then describes the last of them."}
    AuditOutcome:
      description: What has come of a request.
      type: string
      enum: [done, unknown, refused, denied]
    Quota:
      description: A limit on the bytes a second that clients may move through each node. A rate is 0 if it is left to the next quota that matches, and -1 if the clients are exempt from those.
      type: object
      required: [user, client_id, produce, consume]
      properties:
        user: {type: string, description: "A name, * for every name by itself, or empty if the quota does not go by it."}
        client_id: {type: string, description: The same.}
        produce: {type: integer, format: int64}
        consume: {type: integer, format: int64}
    QuotaChange:
      description: Rates for one quota, written as 10MiB/s or unlimited. An empty one is removed, and one that is left out stays. A quota without any is deleted.
      type: object
      properties:
        user: {type: string}
        client_id: {type: string}
        produce: {type: string}
        consume: {type: string}
    Setting:
      description: One cluster setting.
      type: object
      required: [key, value, default, set, help]
      properties:
        key: {type: string}
        value: {type: string}
        default: {type: string}
        set: {type: boolean, description: Tells a value that was chosen from one that follows the default.}
        help: {type: string}
    Status:
      description: The health of a cluster.
      type: object
      required: [healthy, controller, partitions_offline, partitions_under_replicated, problems, nodes, jobs, upgrade_unfinished]
      properties:
        healthy: {type: boolean, description: "Means a quorum, every partition able to take a write and none short of a current copy, and every node up that is not drained."}
        controller: {type: integer, format: int32, description: "-1 while there is no quorum."}
        partitions_offline: {type: integer}
        partitions_under_replicated: {type: integer}
        problems: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        listeners: {type: array, items: {$ref: "#/components/schemas/Listener"}}
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}, description: "Those that are running or waiting, without their moves."}
        level: {type: integer, description: The cluster's level. It is absent if the node that answers is too old to say.}
        upgrade_unfinished: {type: boolean, description: Means that some nodes support a higher level. That is no fault.}
        oldest_transaction: {$ref: "#/components/schemas/OldestTransaction"}
    OldestTransaction:
      description: The transaction that has been open longest, as the partitions that have a leader see it. A status lacks it if none is open, and without a quorum.
      type: object
      required: [partition, producer_id, age_seconds]
      properties:
        partition: {type: string, description: Written topic/index.}
        producer_id: {type: integer, format: int64}
        age_seconds: {type: number, description: "Counts from when its first batch or offset arrived there, by the nodes' clocks."}
    HangingTransaction:
      description: A transaction that is open in a partition, and that no coordinator will end there.
      type: object
      required: [topic, partition, producer_id, producer_epoch, first_offset, age_seconds]
      properties:
        topic: {type: string}
        partition: {type: integer, format: int32}
        producer_id: {type: integer, format: int64}
        producer_epoch: {type: integer, format: int32}
        first_offset: {type: [integer, "null"], format: int64, description: "Null for a group's pending offsets, which are in __consumer_offsets."}
        age_seconds: {type: number}
    TopicPreview:
      description: What one topic would lose.
      type: object
      required: [topic, bytes, records, unknown, compacted]
      properties:
        topic: {type: string}
        bytes: {type: integer, format: int64, description: Of one copy of each record.}
        records: {type: integer, format: int64, description: Counts offsets.}
        unknown: {type: integer, description: The partitions that are left out because their leader or the shared store did not answer.}
        compacted: {type: boolean, description: Compaction would begin. What that deletes is not counted.}
    Transaction:
      description: A transactional id, with the latest of its transactions.
      type: object
      required: [id, state, producer_id, producer_epoch, coordinator, timeout_seconds, age_seconds, partitions]
      properties:
        id: {type: string}
        state: {type: string, description: "Kafka's: Empty, Ongoing, PrepareCommit, PrepareAbort, CompleteCommit or CompleteAbort."}
        producer_id: {type: integer, format: int64}
        producer_epoch: {type: integer, format: int32}
        coordinator: {type: integer, format: int32}
        timeout_seconds: {type: number}
        age_seconds: {type: [number, "null"], description: Null unless the transaction is unfinished.}
        partitions: {type: array, items: {type: string}, description: "Those of an unfinished transaction, written topic/index."}
    Transactions:
      description: The transactions of a cluster that have not ended.
      type: object
      required: [transactions, hanging, incomplete]
      properties:
        transactions: {type: array, items: {$ref: "#/components/schemas/Transaction"}, description: "Those that are open, or whose markers are being written, by id."}
        hanging: {type: array, items: {$ref: "#/components/schemas/HangingTransaction"}, description: The oldest comes first.}
        incomplete: {type: boolean, description: "A coordinator or a partition is offline or did not answer, so either list may lack some."}
    Topic:
      description: A topic at a glance.
      type: object
      required: [name, internal, partitions, replicas, bytes, offline, under_replicated, moving]
      properties:
        name: {type: string}
        internal: {type: boolean, description: Marks a topic of ebb's own.}
        partitions: {type: integer}
        replicas: {type: integer, description: "The replication factor: the smallest, if the partitions differ."}
        bytes: {type: [integer, "null"], format: int64, description: The size of one copy on disk. It is null while that of any partition is unknown.}
        offline: {type: integer}
        under_replicated: {type: integer}
        moving: {type: integer, description: Counts the partitions whose replicas are being changed.}
        unknown: {type: boolean, description: "No quorum answers, so the counts are only the last that were known."}
    Upgrade:
      description: Says how far a cluster is from using all that its newest nodes can do.
      type: object
      required: [state, level, target_level, nodes, brings, blockers, next_step, raised]
      properties:
        state: {$ref: "#/components/schemas/UpgradeState"}
        level: {type: integer, description: The cluster's level.}
        target_level: {type: integer, description: "The level that a finish would raise it to, or else level."}
        nodes: {type: array, items: {$ref: "#/components/schemas/NodeRelease"}, description: All that have not been removed.}
        brings: {type: array, items: {type: string}, description: Lists what target_level has and level lacks. After a finish it lists what that has brought.}
        blockers: {type: array, items: {$ref: "#/components/schemas/Problem"}, description: Say why a finish would be refused.}
        next_step: {type: string, description: Tells the operator what to do. It is empty once the upgrade is finished.}
        unconfirmed: {type: array, items: {type: integer, format: int32}, description: "After a finish, the nodes that have not said that they know the level."}
        raised: {type: boolean, description: Means that this call is known to have raised the level.}
    ProblemCode:
      description: Names a kind of problem. Later releases may add codes.
      type: string
      enum: [no_receiver, no_space, disk_filling, rack, replica_down, receiver_stalled, only_copy_offline, data_lost, too_slow, latency_limit, handover_stalled, no_quorum, queued, node_down, store_down, writes_blocked, set_aside, forked, clock_skew, unreachable, stopping, exhausted, outdated, transaction_overdue, listener_differs, file_refused, certificate_expiring, transitional, security_differs, locked_out]
    JobKind:
      description: Says why replicas move.
      type: string
      enum: [drain, repair, rescue, rebalance, relief, reassign]
    Reason:
      description: The rule or the aim that a change serves, the weightiest first. Later releases may add reasons.
      type: string
      enum: [racks, room, topic_replicas, topic_leaders, disks, traffic, replicas, leaders]
    JobState:
      description: Where a job stands.
      type: string
      enum: [none, planned, refused, scheduled, queued, running, paused, blocked, done, cancelled]
    NodeState:
      description: What the operator has asked of a node.
      type: string
      enum: [active, maintenance, stopping, draining, drained]
    UpgradeState:
      description: The stage of an upgrade.
      type: string
      enum: [blocked, ready, finished]
    Card:
      description: What a node tells anyone who asks. It is meant for other nodes.
      type: object
      required: [empty, cluster, node, address, peer_address, process, proof]
      properties:
        empty: {type: boolean}
        cluster: {type: string}
        node: {type: integer, format: int32, description: Zero until the node has been admitted.}
        address: {type: string}
        peer_address: {type: string}
        process: {type: string}
        proof: {type: string, description: What the node asks of other nodes.}
        transitional: {type: boolean, description: It also takes nodes that are set up otherwise.}
        first: {type: string, description: "On an empty node, the first address of its --join list."}
