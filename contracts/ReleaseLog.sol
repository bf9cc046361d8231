// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.24;

/// @title An append-only list of releases
/// @author rugstop
/// @notice Holds the SHA-256 of each file of each version. Nobody can change or remove a version, the publisher included.
contract ReleaseLog {
    /// @notice Who may record releases.
    address public publisher;
    /// @notice Who may take over, once they accept. Two steps, so that a mistyped address loses nothing.
    address public successor;

    mapping(string version => bytes32[] digests) private releases;

    /// @notice A version was recorded.
    /// @param version Its name.
    /// @param digests The SHA-256 of each of its files.
    event Recorded(string version, bytes32[] digests);

    /// @notice Another account now records releases.
    /// @param publisher That account.
    event PublisherChanged(address indexed publisher);

    error NotAllowed();
    error EmptyRelease();
    error AlreadyRecorded();

    constructor() {
        publisher = msg.sender;
    }

    /// @notice Records all files of a version at once, so that none can be added to it later.
    /// @param version Its name, as users will type it.
    /// @param digests The SHA-256 of each of its files.
    function record(string calldata version, bytes32[] calldata digests) external {
        if (msg.sender != publisher) revert NotAllowed();
        if (bytes(version).length == 0 || digests.length == 0) revert EmptyRelease();
        if (releases[version].length != 0) revert AlreadyRecorded();
        releases[version] = digests;
        emit Recorded(version, digests);
    }

    /// @notice Offers the log to another account.
    /// @param next That account, or zero to withdraw the offer.
    function nominate(address next) external {
        if (msg.sender != publisher) revert NotAllowed();
        successor = next;
    }

    /// @notice Takes over the log, as the account that was nominated.
    function takeOver() external {
        if (msg.sender != successor) revert NotAllowed();
        (publisher, successor) = (msg.sender, address(0));
        emit PublisherChanged(msg.sender);
    }

    /// @notice What was recorded for a version.
    /// @param version Its name.
    /// @return digests Empty if it was never recorded.
    function digestsOf(string calldata version) external view returns (bytes32[] memory digests) {
        return releases[version];
    }
}
