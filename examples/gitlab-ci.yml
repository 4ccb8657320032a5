# Four shards on GitLab, for runners that have tfrepro and a Docker engine.
variables:
  TFREPRO_CACHE: $CI_PROJECT_DIR/.tfrepro

shard:
  parallel: 4
  cache: { key: tfrepro-$CI_NODE_INDEX, paths: [.tfrepro/blobs, .tfrepro/packages] }
  script: tfrepro run --locked --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --format json > "shard-$CI_NODE_INDEX.json"
  artifacts: { when: always, paths: [shard-*.json] }

merge:
  needs: [shard]
  when: always
  script: tfrepro report shard-*.json --format junit > junit.xml
  artifacts: { when: always, reports: { junit: junit.xml } }
