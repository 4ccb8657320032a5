//! What the host and the agent say to each other, and the layout of a worker. Both compile this.

use std::net::SocketAddrV4;

use super::wire::{Wire, wire};

/// The user and group of every step: `nobody`, which all images know.
pub const STEP_USER: u32 = 65534;
/// The host's blobs, where the engine can mount them.
pub const MOUNTED: &str = "/tfrepro/store";
/// The blobs that the host had to send.
pub const RECEIVED: &str = "/tfrepro/received";
/// The stage: links to a step's own core and providers, and their settings. Steps can only read it.
pub const STAGE: &str = "/tfrepro/cell";
/// A tmpfs that holds the three folders below, which are made anew for each cell.
pub const WORK: &str = "/work";
pub const WORKING_FOLDER: &str = "/work/scenario";
pub const HOME: &str = "/work/home";
pub const SCRATCH: &str = "/work/tfrepro";
/// Where the agent of a pod waits for the host, on loopback.
pub const POD_PORT: u16 = 61_777;
/// Why a cell has no result when the kernel killed a step that was within its limit.
pub const MACHINE_OUT_OF_MEMORY: &str =
    "the machine ran out of memory during the cell; use fewer --jobs, or lower `limits.memory`";

wire! {
    /// From the host. The first three and `Reset` are answered; the others are not.
    enum Request {
        /// Answered with `Missing`.
        0 => Need { digests: Vec<String> },
        /// A piece of a blob. The last is answered with `Done`.
        1 => Blob { digest: String, data: Vec<u8>, last: bool },
        /// Replaces everything in [`STAGE`].
        2 => Stage { entries: Vec<(String, Staged)> },
        3 => Run { id: u32, run: Run },
        /// More standard input for a run with a terminal.
        4 => Input { id: u32, data: Vec<u8> },
        /// To the process group of a run.
        5 => Signal { id: u32, signal: i32 },
        /// To every process of the cell.
        6 => SignalAll { signal: i32 },
        /// Kills every process, closes every socket and wipes everything writable.
        7 => Reset,
        /// Closes every relayed socket, and starts relaying DNS queries.
        8 => Resolve,
        9 => Answer { client: SocketAddrV4, packet: Vec<u8> },
        /// Starts relaying connections to a loopback address.
        10 => Listen { address: SocketAddrV4 },
        11 => Send { connection: u32, data: Vec<u8> },
        /// The last `Received` was consumed, so the agent may read more.
        12 => More { connection: u32 },
        13 => Close { connection: u32, reset: bool },
        /// Reported on as a `Run` is.
        14 => Tool { id: u32, tool: Tool },
        /// Connects to a server on loopback. One `Connected` follows, even if nothing listens.
        15 => Connect { address: SocketAddrV4 },
        /// Like `Connect`, for a step's Unix socket. `Connected` names it by `alias`.
        16 => ConnectPath { path: String, alias: SocketAddrV4 },
    }
}

wire! {
    /// From the agent.
    enum Reply {
        /// `filter_error` says why the seccomp filter could not be installed, as under an emulator.
        0 => Ready { nameservers: Vec<String>, filter_error: Option<String> },
        1 => Done,
        2 => Failed { reason: String },
        3 => Missing { digests: Vec<String> },
        4 => Output { id: u32, stream: Stream, data: Vec<u8> },
        /// No process of the cell has used the processor lately. Sent once for a run.
        5 => Idle { id: u32 },
        6 => Exited { id: u32, exit: Exit },
        7 => NotStarted { id: u32, errno: i32 },
        8 => Query { client: SocketAddrV4, packet: Vec<u8> },
        9 => Connected { connection: u32, to: SocketAddrV4 },
        /// Empty data is the end of the client's stream.
        10 => Received { connection: u32, data: Vec<u8> },
        /// The data of one `Send` has been written to the step.
        11 => Sent { connection: u32 },
    }
}

wire! {
    /// One entry of the stage.
    enum Staged {
        0 => File { data: Vec<u8> },
        /// A link to a blob.
        1 => Blob { digest: String },
        2 => Folder,
    }
}

wire! {
    /// A program to run as [`STEP_USER`] with no variables but `env`.
    #[derive(Default)]
    struct Run {
        argv: Vec<String>,
        /// Where to start it, relative to [`WORKING_FOLDER`].
        folder: String,
        env: Vec<(String, String)>,
        stdin: Vec<u8>,
        /// Rows and columns, to run it on a terminal.
        terminal: Option<(u16, u16)>,
        /// Deleting a file succeeds and does nothing, so that a short-lived one can be examined.
        keep_files: bool,
        max_output: u64,
    }
}

wire! {
    /// One of a program's two outputs.
    #[derive(Copy)]
    enum Stream {
        0 => Stdout,
        1 => Stderr,
    }
}

wire! {
    /// How a program ended, and what it used.
    #[derive(Copy, Default)]
    struct Exit {
        /// As a shell reports it: 128 plus the number of a fatal signal.
        code: i32,
        cpu_millis: u64,
        /// The largest resident size of any one process, in bytes.
        peak_memory: u64,
        exceeded: Option<Resource>,
    }
}

wire! {
    /// Something of which a cell has a limited amount.
    #[derive(Copy)]
    enum Resource {
        0 => Memory,
        1 => Processes,
        2 => Disk,
        3 => Output,
    }
}

wire! {
    /// Work on a step's files and processes. It runs with a step's rights, so a link that a step
    /// planted leads nowhere that the step could not go itself.
    enum Tool {
        0 => Write { files: Vec<(String, Option<NewFile>)> },
        /// Prints the start of a file. Exits 1 if there is no such file.
        1 => Read { path: String, limit: u64 },
        /// Prints a frame of `Vec<Process>`.
        2 => Processes,
        /// Removes System V shared memory, queues and semaphores.
        3 => ClearIpc,
        /// Empties the working folder, the home folder and the scratch folder. The `kept` folders,
        /// in which programs are still running, are emptied too but not removed.
        4 => Empty { kept: Vec<String> },
    }
}

wire! {
    /// A file to write in the working folder.
    struct NewFile {
        data: Vec<u8>,
        executable: bool,
    }
}

wire! {
    /// A process that is running in the worker.
    struct Process {
        pid: u32,
        parent: u32,
        command: String,
        /// The file that it runs.
        executable: String,
    }
}
