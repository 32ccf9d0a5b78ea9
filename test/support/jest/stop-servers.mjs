export default async function stopServers() {
  await globalThis.sharedStack?.stop();
}
