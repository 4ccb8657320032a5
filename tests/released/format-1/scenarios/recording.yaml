matrix:
  image: alpine
  terraform: "1.9.8"
reported:
  image: alpine
  terraform: "1.9.8"
files:
  main.tf: ""
hosts:
  store.example:
    recorded:
      - step: shell
        request:
          method: GET
          target: /greeting
        status: 200
        headers:
          content-type: application/octet-stream
          last-modified: Mon, 04 Jan 2027 12:56:20 GMT
        body: hello
steps:
  - shell: wget -qO - http://store.example/greeting
