# An autoscaling AWS cluster with GPU workers; docs/cluster.md explains it. Fill in each CHANGE-ME, then
# from the root of this checkout:
#
#   export RAY_AUTH_MODE=token && ray get-auth-token --generate
#   ray up ray_cluster.yaml
#   ray dashboard ray_cluster.yaml &
#   ray job submit -- python jobs/train.py
cluster_name: photo2strokes
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    max_workers: 0
    resources: {CPU: 0}  # the head runs the driver, and no training worker
    node_config: &node
      InstanceType: m6i.xlarge
      ImageId: ami-CHANGE-ME  # Ubuntu 24.04 with NVIDIA's driver
      # Your own group, as the one that Ray would make opens SSH to the world. It must admit all traffic
      # from itself, and SSH from your address only.
      SecurityGroupIds: [sg-CHANGE-ME]
      # A role that may use the bucket and, on the head, start and stop the workers.
      IamInstanceProfile: {Name: CHANGE-ME}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *node
      InstanceType: g6e.2xlarge

file_mounts:
  ~/photo2strokes: .
rsync_filter: [.gitignore]
rsync_exclude: ["**/.git", "**/.git/**"]

setup_commands:
  - |
    cat > ~/.photo2strokes <<'END'
    export PHOTO2STROKES_DATA=s3://CHANGE-ME/data
    export PHOTO2STROKES_STORAGE=s3://CHANGE-ME/runs
    export MLFLOW_TRACKING_URI=http://CHANGE-ME:5000  # a private address that every node reaches
    export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
    export RAY_JOB_STOP_WAIT_TIME_S=120  # time to save after `ray job stop`; Ray's own is 3 s
    export PATH=$HOME/venv/bin:$PATH
    END
  - grep -q .photo2strokes ~/.bashrc || echo '. ~/.photo2strokes' >> ~/.bashrc
  - sudo apt-get update && sudo apt-get install -y python3-venv python3-dev g++
  - python3 -m venv ~/venv && cd ~/photo2strokes && ~/venv/bin/pip install -c constraints.txt -e .
head_setup_commands: []
worker_setup_commands: []

# A job runs in the folder where the head was started, so that is the checkout. The dashboard stays on
# loopback; `ray dashboard` reaches it through SSH.
head_start_ray_commands:
  - ray stop
  - >-
    cd ~/photo2strokes && ulimit -n 65536 &&
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536 && ray start --address=$RAY_HEAD_IP:6379
