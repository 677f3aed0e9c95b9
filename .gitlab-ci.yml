default:
  image: golang:1.26-bookworm
  interruptible: true

variables:
  GIT_DEPTH: "0" # the version comes from the last tag

check:
  timeout: 90m
  script:
    - .ci/run

dist:
  stage: deploy
  rules:
    - if: $CI_COMMIT_TAG
  script:
    - make dist
  artifacts:
    paths: [dist/]
